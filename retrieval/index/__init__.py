"""Versions, features, the writer and clean-up."""
