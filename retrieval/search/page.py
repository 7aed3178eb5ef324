"""The page stage: one page of hits, and the counts beside it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from retrieval.catalog.arrays import is_among
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.facets import sorted_variants, value_counts
from retrieval.catalog.filters import Condition, passing_variants
from retrieval.catalog.items import Item, Picture
from retrieval.search.rank import Ranker
from retrieval.search.requests import Count, ExplainedHit, Hit
from retrieval.search.retrieve import Candidates
from retrieval.search.variants import most_named

COUNTED_VALUES = 100  # of a field, the commonest


@dataclass(frozen=True)
class Tally:
    total: int  # matches that pass the filters
    passing: int  # and items that do
    counts: dict[str, list[Count]]

    @classmethod
    def of(
        cls, ranker: Ranker, matches: np.ndarray, fields: Sequence[str], where: Sequence[Condition], containing: str
    ) -> "Tally":
        catalog, matching = ranker.retrieval.catalog, _matching_variants(ranker, matches)
        total, passing = (
            int(np.count_nonzero(catalog.items_with(own & ranker.passing))) for own in (matching, ranker.passing)
        )
        return cls(total, passing, _count_values(catalog, fields, matching, where, containing))


def hits_of(
    catalog: Catalog, page: Candidates, matches: np.ndarray, public: Collection[str] | None, explain: bool
) -> list[Hit]:
    hits: list[Hit] = []
    owners = catalog.rows.variant_items
    variants = (page.variants - owners.searchsorted(page.items.astype(owners.dtype))).tolist()
    is_match, items = is_among(page.items, matches).tolist(), list(map(catalog.item, page.items.tolist()))
    for place, (item, picture, score) in enumerate(
        zip(items, pictures_of(catalog, page, items), page.scores.tolist(), strict=True)
    ):
        cells = sorted(item.variants[variants[place]].fields.items())
        fields = {name: cell for name, cell in cells if public is None or name in public}
        shown = (picture.id if picture else None, score, item.title, fields, item.id, is_match[place])
        parts = {name: float(part[place]) for name, part in page.parts.items() if part[place]} if explain else None
        hits.append(Hit(*shown) if parts is None else ExplainedHit(*shown, parts))
    return hits


def pictures_of(catalog: Catalog, page: Candidates, items: Sequence[Item] = ()) -> list[Picture | None]:
    """`items` are the page's, if they have been read already."""
    owners = catalog.rows.picture_items
    places = (page.pictures - owners.searchsorted(page.items.astype(owners.dtype))).tolist()
    shown = zip(items or map(catalog.item, page.items.tolist()), page.pictures.tolist(), places, strict=True)
    return [[own for own in item.pictures if own.key][place] if row >= 0 else None for item, row, place in shown]


def in_order(ranker: Ranker, matches: np.ndarray, sort: str, end: int) -> Candidates:
    """The first matches by a field. Each is shown in the variant that puts it there."""
    retrieval, catalog = ranker.retrieval, ranker.retrieval.catalog
    eligible = _matching_variants(ranker, matches) & ranker.passing
    if catalog.rows.sizes[1] > catalog.rows.sizes[0] and any(map(len, retrieval.named)):
        _, variants = most_named(catalog, np.flatnonzero(catalog.items_with(eligible)), eligible, retrieval.named)
        eligible = np.isin(np.arange(len(eligible)), variants)
    variants = sorted_variants(catalog, sort.removeprefix("-"), sort.startswith("-"), eligible)[:end]
    chosen = np.zeros(len(eligible), bool)
    chosen[variants] = True
    return retrieval.assess(catalog.rows.variant_items[variants], chosen)


def _matching_variants(ranker: Ranker, matches: np.ndarray) -> np.ndarray:
    catalog = ranker.retrieval.catalog
    return catalog.variants_in(catalog.mask_of(matches)) & ranker.wanted


def _count_values(
    catalog: Catalog, fields: Sequence[str], matching: np.ndarray, where: Sequence[Condition], containing: str
) -> dict[str, list[Count]]:
    """For each value, the matches that choosing it instead of the field's present values would give."""
    counts, masks = {}, dict[tuple[Condition, ...], np.ndarray]()
    for field in fields:
        others = tuple(condition for condition in where if (condition.field, condition.operator) != (field, "="))
        if others not in masks:
            masks[others] = matching & passing_variants(catalog, others) if others else matching
        found = value_counts(catalog, field, masks[others], COUNTED_VALUES, containing)
        counts[field] = [Count(*both) for both in found]
    return counts
