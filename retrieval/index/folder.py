"""The index folder: what lies where, which generation is live, and who may write."""

import json
import os
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import Timeout

from retrieval.catalog.folders import MANIFEST
from retrieval.catalog.sources.copies import Copies
from retrieval.encoders.backbones import Backbone
from retrieval.errors import IndexBusy, InputError
from retrieval.files.durable import discard_unfinished, write_json
from retrieval.files.sharing import make_file, share, shared_lock
from retrieval.index.features import FeatureStore
from retrieval.index.removals import Removals
from retrieval.index.rules import RuleFile
from retrieval.index.stores.choice import open_store
from retrieval.index.stores.contract import Store

FORMAT = 3  # `migration` reads 1 and 2
_LEFT_OVER = 3600  # seconds after which nobody can still be writing an unfinished file


@dataclass(frozen=True)
class Manifest:
    """It is replaced in one step, which is what publishing is."""

    identity: str
    history: list[int]  # the generations that were made live, oldest first; the last one is live
    pictures: str | None = None  # the rest is remembered from `index`
    catalog: str | None = None
    qdrant: str | None = None
    columns: dict[str, str] = field(default_factory=dict)  # the catalogue's own names for them
    searchable: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    fetch_from: list[str] = field(default_factory=list)
    meanings: dict[str, str] = field(default_factory=dict)  # the header that each column was found under
    catalog_size: int = 0  # in bytes, if it ended with a line break
    unfinished: bool = False  # the first `index` has published only what it had so far
    models: list[str] = field(default_factory=list)  # those that were made live, oldest first,
    catalogs: list[str] = field(default_factory=list)  # and likewise the catalogue's versions
    candidates: list[int] = field(default_factory=list)  # generations with a model that waits to be published
    rejected: list[str] = field(default_factory=list)  # digests of the data that rolled-back models were trained on
    went_live: list[list[str]] = field(default_factory=list)  # the time and the model, for each change of model
    format: int = FORMAT


class IndexFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.removals, self.rules = Removals(self.path), RuleFile(self.path)
        self.copies = Copies(self.path / "fetched")
        self.manifest()

    @classmethod
    def create(cls, path: Path) -> "IndexFolder":
        """Open the index here, starting one if the folder is new or empty."""
        if not (path / MANIFEST).exists():
            if path.is_file() or any(path.glob("[!.]*")):
                raise InputError(f"{path} holds other things than an index; give --index a new or empty folder.")
            write_json(path / MANIFEST, asdict(Manifest(uuid.uuid4().hex[:12], [])))
            share([path / MANIFEST], path)
        return cls(path)

    def manifest(self) -> Manifest:
        try:
            fields = json.loads((self.path / MANIFEST).read_text())
            if (found := fields["format"]) not in range(1, FORMAT + 1):
                raise InputError(
                    f"The index at {self.path} has format {found}, and this release reads up to {FORMAT}; upgrade."
                )
            return Manifest(**fields)
        except (FileNotFoundError, NotADirectoryError):
            raise self._absent() from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{self.path / MANIFEST} is damaged; restore it from a backup.") from None

    def save(self, manifest: Manifest) -> None:
        write_json(self.path / MANIFEST, asdict(manifest))

    def live(self) -> int:
        if not (history := self.manifest().history):
            raise self._absent()
        return history[-1]

    def generation_numbers(self) -> list[int]:
        return sorted(int(path.name) for path in (self.path / "generations").glob("[0-9]*"))

    def generation_path(self, number: int) -> Path:
        return self.path / "generations" / str(number)

    def model_path(self, name: str) -> Path:
        return self.path / "models" / name

    def catalog_path(self, name: str) -> Path:
        return self.path / "catalogs" / name

    @property
    def judgments_path(self) -> Path:
        """The owner's own judgments, from the console; there may be none."""
        return self.path / "judgments.tsv"

    def upload_path(self, key: str) -> Path:
        return self.path / "uploads" / key

    def picture_features(self, backbone: Backbone) -> FeatureStore:
        return FeatureStore(self.path / "features" / backbone.picture_fingerprint / "pictures", backbone.dimensions)

    def text_features(self, backbone: Backbone) -> FeatureStore:
        return FeatureStore(self.path / "features" / backbone.text_fingerprint / "texts", backbone.dimensions)

    def store(self, url: str | None) -> Store:
        return open_store(self.path, self.manifest().identity, url)

    def indexing(self) -> AbstractContextManager[None]:
        """Be the only one to bring the catalogue up to date."""
        return self._only_job("writer")

    def training(self) -> AbstractContextManager[None]:
        return self._only_job("training")

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Be the only one to write generations and the manifest. This is the end of a job, so others wait for it."""
        with shared_lock(self.path / "publishing.lock"):
            for kind in ("generations", "catalogs", "models", "segments", "shards"):
                discard_unfinished(self.path / kind)
            for shared in (self.path, self.path / "uploads", *self.path.glob("features/*/*")):
                discard_unfinished(shared, _LEFT_OVER)
            yield

    @contextmanager
    def _only_job(self, job: str) -> Iterator[None]:
        lock, holder = shared_lock(self.path / f"{job}.lock", blocking=False), self.path / f"{job}.txt"
        try:
            lock.acquire()
        except Timeout:
            who = holder.read_text() if holder.exists() else "another process"
            raise IndexBusy(f"The index at {self.path} is held by {who}; wait for it to finish.") from None
        try:
            make_file(holder).write_text(f"process {os.getpid()} ({Path(sys.argv[0]).name}) on {socket.gethostname()}")
            yield
        finally:
            lock.release()

    def _absent(self) -> InputError:
        return InputError(
            f"There is no index at {self.path}; build one with `clicksight index PICTURES`, or give --index."
        )
