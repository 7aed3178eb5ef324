"""How many items have each value of a field, and items in the order of a field."""

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.filters import require_numbers
from retrieval.terms.folding import fold


def value_counts(
    catalog: Catalog, field: str, variants: np.ndarray, most: int, containing: str = ""
) -> list[tuple[str, int]]:
    """The commonest values among the variants in this mask, each with its number of items."""
    column, rows = catalog.column(field), catalog.rows
    distinct, codes = column.coded
    entries = column.counted_in(variants)
    codes = codes[entries]
    if rows.sizes[1] > rows.sizes[0]:  # an item counts once, however many of its variants have the value
        pairs = np.sort(rows.variant_items[column.variants[entries]].astype(np.int64) << 32 | codes)
        codes = pairs[np.diff(pairs, prepend=-1) > 0] & 0xFFFFFFFF
    counts, spellings = np.bincount(codes), column.load_spellings()
    present = np.flatnonzero(counts)
    if part := fold(containing):
        present = present.compress([part in fold(spellings[key]) for key in distinct[present].tolist()])
    commonest = present[np.argsort(-counts[present], stable=True)[:most]]
    found = zip(distinct[commonest].tolist(), counts[commonest].tolist(), strict=True)
    return sorted(((spellings[key], count) for key, count in found), key=lambda pair: (-pair[1], pair[0]))


def extent(catalog: Catalog, field: str) -> tuple[str, str] | None:
    """The lowest and highest value, if most are numbers or dates."""
    column = catalog.column(field)
    living = catalog.alive[catalog.rows.variant_items[column.variants]] & column.counted
    numbers, keys = column.numbers[living], column.keys[living]
    if np.isfinite(numbers).sum() <= len(numbers) * 0.9:
        return None
    spellings = column.load_spellings()
    return spellings[int(keys[np.nanargmin(numbers)])], spellings[int(keys[np.nanargmax(numbers)])]


def sorted_variants(catalog: Catalog, field: str, descending: bool, variants: np.ndarray) -> np.ndarray:
    """For each item in this mask of variants, the variant that comes first; in order, those without a value last."""
    kind, column = catalog.schema.fields[field], catalog.column(field)
    entries = column.counted_in(variants)
    if kind.notation:
        require_numbers(field, kind)
    values = column.numbers[entries]
    if np.isfinite(values).sum() <= len(values) / 2:
        distinct, codes = np.unique(column.keys[entries], return_inverse=True)
        spellings = column.load_spellings()
        values = np.argsort(np.argsort([fold(spellings[key]) for key in distinct.tolist()]))[codes].astype(float)
    owners = column.variants[entries]
    ordered = np.concatenate(
        [owners[np.lexsort((owners, -values if descending else values))], np.flatnonzero(variants)]
    )
    return ordered[np.sort(np.unique(catalog.rows.variant_items[ordered], return_index=True)[1])]
