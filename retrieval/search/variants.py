"""Which variants and pictures may stand for an item in one search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retrieval.catalog.arrays import run_starts, spans
from retrieval.catalog.catalog import Catalog


@dataclass(frozen=True)
class Choices:
    """At least one entry for each item. Of equals, the earlier is the better."""

    places: np.ndarray  # among the items
    variants: np.ndarray
    pictures: np.ndarray  # -1 for none


def choose_variants(catalog: Catalog, items: np.ndarray, passing: np.ndarray, named: Sequence[np.ndarray]) -> Choices:
    """Of the variants that pass, those that the query names most often, each in its own pictures.

    `named` has the variants for each of the query's terms. Pictures that are no variant's count only for an item
    whose variants all do, since nothing says which of them they show.
    """
    rows, items = catalog.rows, items.astype(np.int32)
    places, variants = most_named(catalog, items, passing, named)
    variants = variants.astype(np.int32)
    own, pairs = spans(rows.shown_variants.searchsorted(variants), rows.shown_variants.searchsorted(variants, "right"))
    entries = [(places[own], variants[own], rows.shown_pictures[pairs])]
    first = np.flatnonzero(run_starts(places))
    if rows.sizes[1] > rows.sizes[0] or rows.sizes[2] != len(rows.shown_pictures):
        sizes = rows.variant_items.searchsorted(items, "right") - rows.variant_items.searchsorted(items)
        whole = np.flatnonzero(np.bincount(places, minlength=len(items)) == sizes)
        of_whole, pictures = catalog.pictures_of(items[whole])
        entries.append((whole[of_whole], _showing_main(entries[0], variants[first])[whole[of_whole]], pictures))
    bare = np.flatnonzero(np.bincount(entries[0][0], minlength=len(items)) == 0)
    entries.append((bare, variants[first[bare]], np.full(len(bare), -1)))
    return Choices(*map(np.concatenate, zip(*entries, strict=True)))


def most_named(
    catalog: Catalog, items: np.ndarray, passing: np.ndarray, named: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Those variants, each with its item's place."""
    owners, items = catalog.rows.variant_items, items.astype(np.int32)
    places, variants = spans(owners.searchsorted(items), owners.searchsorted(items, "right"))
    if len(variants) == len(items):
        return places, variants
    votes = np.where(passing[variants], sum((np.isin(variants, own) for own in named if len(own)), 0), -1)
    chosen = votes == np.maximum.reduceat(votes, np.flatnonzero(run_starts(places)))[places]
    return places[chosen], variants[chosen]


def _showing_main(shown: tuple[np.ndarray, ...], fallback: np.ndarray) -> np.ndarray:
    """For each item, the variant in its earliest picture; the other pictures most likely show that one."""
    places, variants, pictures = shown
    order, main = np.lexsort((variants, pictures))[::-1], fallback.copy()
    main[places[order]] = variants[order]
    return main
