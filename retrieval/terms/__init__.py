"""A text's terms and language."""

from retrieval.terms.words import terms

__all__ = ["terms"]
