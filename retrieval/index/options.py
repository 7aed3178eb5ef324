"""The options of `index`, and what an index remembers of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from retrieval.catalog.sources.contract import S3
from retrieval.errors import InputError
from retrieval.index.folder import Manifest

FORGET = "none"  # given for any setting, to stop using what is remembered
REMEMBERED = (  # in the manifest
    *("pictures", "catalog", "qdrant", "columns", "searchable", "exclude", "fetch_from"),
    *("meanings", "catalog_size", "unfinished"),
)


@dataclass(frozen=True)
class Options:
    """What is not given stays as it was."""

    pictures: str | Path | None = None
    catalog: str | Path | None = None
    model: str | Path | None = None
    qdrant: str | None = None
    reencode: bool = False
    columns: Mapping[str, str] | None = None
    searchable: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    fetch_from: Sequence[str] | None = None
    force: bool = False
    ray: str | None = None

    def over(self, manifest: Manifest) -> Manifest:
        pictures, catalog = _place(self.pictures, manifest.pictures), _place(self.catalog, manifest.catalog)
        if pictures is None and catalog is None:
            raise InputError("This index has no folder of pictures yet; give one, as in `clicksight index photos`.")
        if self.fetch_from:
            from retrieval.catalog.sources.addresses import allowed_host  # imports an HTTP client

            list(map(allowed_host, _list(self.fetch_from, [])))
        own = manifest if catalog == manifest.catalog else Manifest("", [])  # what holds for one catalogue only
        return replace(
            manifest,
            pictures=pictures,
            catalog=catalog,
            qdrant=None if self.qdrant == FORGET else self.qdrant or manifest.qdrant,
            columns=dict(self.columns or own.columns),
            meanings={} if self.columns else own.meanings,
            catalog_size=own.catalog_size,
            searchable=[name.strip().lower() for name in _list(self.searchable, manifest.searchable)],
            exclude=_list(self.exclude, manifest.exclude),
            fetch_from=_list(self.fetch_from, manifest.fetch_from),
        )


def _place(given: str | Path | None, remembered: str | None) -> str | None:
    if given is None or given == FORGET:
        return remembered if given is None else None
    return str(given) if str(given).startswith(S3) else str(Path(given).absolute())


def _list(given: Sequence[str] | None, remembered: list[str]) -> list[str]:
    return [entry for entry in ([given] if isinstance(given, str) else given or remembered) if entry != FORGET]
