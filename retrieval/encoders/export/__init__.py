"""Prepares a backbone's towers for the CPU runtime."""
