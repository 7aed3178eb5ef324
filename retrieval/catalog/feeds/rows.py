"""What every kind of catalogue is read into."""

from dataclasses import dataclass

from retrieval.catalog.cells import URL


@dataclass(frozen=True, slots=True)
class Row:
    """One variant, with what it inherits from its parent filled in. Pictures are named as written, by path or URL."""

    item: str | None  # None where the catalogue only describes pictures
    title: str | None
    language: str | None
    own: tuple[str, ...]  # this variant's pictures
    gallery: tuple[str, ...]  # the item's pictures that belong to no variant, in the shop's order
    fields: dict[str, str]  # by lower-case name; a list is one cell


@dataclass(frozen=True)
class Feed:
    rows: list[Row]
    has_items: bool  # it says what there is, so pictures that it does not name are no hits
    columns: dict[str, str]  # which header meant what, as `naming` takes it; empty for a platform's export
    options: tuple[str, ...]  # the fields that tell an item's variants apart, where the export says

    @property
    def is_export(self) -> bool:
        return self.has_items and not self.columns

    @property
    def has_products(self) -> bool:
        """Whether its items are things with variants, and not pictures with ids."""
        return "item" in self.columns or self.is_export

    @property
    def names_pictures(self) -> bool:
        """False if its pictures can only be guessed from its ids."""
        return "image" in self.columns or self.is_export

    @property
    def has_urls(self) -> bool:
        return any(URL.match(name) for row in self.rows for name in (*row.own, *row.gallery))
