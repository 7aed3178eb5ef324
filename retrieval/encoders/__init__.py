"""Pictures or texts in, features out."""
