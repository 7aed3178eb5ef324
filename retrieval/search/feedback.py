"""Pseudo-relevance feedback: the words of the items that look most like a query stand in for those that it lacks.

It is how "trainers" or "Laufschuhe" finds "Sports Shoes" in a catalogue that has neither word, without any click.
"""

import numpy as np

from retrieval.catalog.catalog import Catalog

SEEDS = 20  # items whose terms are looked at
_TERMS = 4
_AGREED = 0.5  # of the items having one term
_RANK_WEIGHTS = 1 / np.sqrt(np.arange(SEEDS) + 2)


def feedback_terms(catalog: Catalog, seeds: np.ndarray) -> dict[int, float]:
    """The terms that these items, best first, have far more often than others do.

    The weights add up to 1, or to less if the items have little in common.
    """
    places, terms = catalog.text.stated.join(seeds.astype(np.int32))
    terms, which, counts = np.unique(terms, return_inverse=True, return_counts=True)
    shares = np.bincount(which, _RANK_WEIGHTS[places], len(terms)) / _RANK_WEIGHTS[: len(seeds)].sum()
    usual = catalog.text.terms.counts(terms) / catalog.rows.with_text
    surprise = (counts > 1) * shares * np.log(np.maximum(shares / usual, 1))
    best = [place for place in np.argsort(-surprise, stable=True)[:_TERMS] if surprise[place] > 0]
    agreement = min(shares[best].max(initial=0) / _AGREED, 1)
    return {int(terms[place]): float(agreement * surprise[place] / surprise[best].sum()) for place in best}
