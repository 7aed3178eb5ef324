"""Heads, the score, and the model folder."""
