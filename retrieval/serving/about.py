"""What a page needs to know before the first search: the fields, and how to show each."""

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.facets import extent
from retrieval.catalog.fields import DESCRIPTIONS
from retrieval.search.requests import Hit
from retrieval.search.searcher import Searcher
from retrieval.search.understand.constraints import PRICE_FIELDS, SIZE_FIELDS
from retrieval.serving import limits, schemas
from retrieval.serving.reloader import PUBLIC

_EXAMPLES = 48


def describe(searcher: Searcher, public: frozenset[str], keyword_languages: list[str]) -> schemas.About:
    catalog = searcher.catalog
    return schemas.About(
        generation=searcher.generation.number,
        version=searcher.version,
        items=len(catalog),
        pictures=catalog.picture_count,
        fields=[_field(catalog, name) for name in searcher.fields(public) if name not in PUBLIC],
        examples=_examples(catalog, public),
        languages=catalog.schema.languages,
        keyword_languages=keyword_languages,
        upload_bytes=limits.UPLOAD_BYTES,
    )


def _field(catalog: Catalog, name: str) -> schemas.FieldInfo:
    own, ends = catalog.schema.fields[name], extent(catalog, name)
    kind: schemas.FieldKind = "choice"
    if name in DESCRIPTIONS or own.is_code:
        kind = "text"
    elif name in PRICE_FIELDS and ends:
        kind = "price"
    elif ends and not own.is_boolean and name not in SIZE_FIELDS:
        kind = "date" if own.is_date else "number"
    return schemas.FieldInfo(name=name, kind=kind, values=len(catalog.column(name).coded[0]), extent=ends)


def _examples(catalog: Catalog, public: frozenset[str]) -> list[Hit]:
    """From all over the index, since a catalogue's first rows are often all of one kind."""
    rows = np.flatnonzero(catalog.mask_of(catalog.rows.picture_items) & catalog.alive)
    hits = []
    for item in map(catalog.item, rows[:: max(1, len(rows) // _EXAMPLES)][:_EXAMPLES].tolist()):
        variant = item.variants[0]
        fields = {name: cell for name, cell in sorted(variant.fields.items()) if name in public}
        hits.append(Hit(item.pictures[item.pictures_of(variant)[0]].id, 0.0, item.title, fields, item.id, True))
    return hits
