"""Finds the picture files below a folder."""

import os
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from retrieval.errors import InputError
from retrieval.files.pictures import media_type
from retrieval.files.sharing import INDEX_MARK

MANIFEST = INDEX_MARK
_DEVELOPED = r"p?jpe?g|jpe|jfif|mpo|a?png|webp|gif|bmp|tiff?|avif|hei[cf]|hif|jp2|j2k|p[pgbn]m|ico|jxl"
RAW = re.compile(r"\.(3fr|arw|cr[23w]|dng|erf|iiq|kdc|mrw|nef|nrw|orf|pef|raf|raw|rw[2l]|sr[2fw])")
READ = re.compile(rf"\.(?:{_DEVELOPED})|{RAW.pattern}")
NOT_READ = re.compile(r"\.(svgz?|ps[db]|eps|ai|jxr|exr|hdr|x3f|xcf|tga|pcx|dds|[we]mf)")
# Not worth looking into; or copies that editors, downloads and cameras leave beside the real picture.
_OTHER = re.compile(
    r"\.(xmp|aae|pp3|dop|json|txt|md|[ct]sv|xml|html?|pdf|zip|gz|mov|mp[34]|m4v|avi|mkv|mts|wav|db|ini|thm|lrv|lrprev"
    r"|bak|old|orig|te?mp|part|partial|crdownload|download|\w+_original|.*~)"
)
# The bins, snapshots and preview caches of Windows, macOS, Linux, NAS systems and photo managers.
_SYSTEM_FOLDER = re.compile(
    r"(^|/)([#@$]recycle(\.bin)?|recycler|trashbox|network trash folder|temporary items|system volume information"
    r"|[#~]snapshots?|~snapsht|@recently-snapshot|@gmt-[^/]+|@(eadir|__thumb|tmp|transcode|sharesnap|sharebin)"
    r"|lost\+found|dfsrprivate|__macosx|[^/]+\.lrdata|captureone/cache"
    r"|[^/]+\.(photos|photo|ap)library/(?!originals/|masters/)[^/]+)/$",
    re.IGNORECASE,
)
_MARKERS = (MANIFEST, "CACHEDIR.TAG")  # of folders that hold nothing of their owner's


@dataclass(frozen=True)
class Skipped:
    id: str
    reason: str


@dataclass
class Listing:
    files: dict[str, str] = field(default_factory=dict)  # id to a stamp that changes when the file does
    skipped: list[Skipped] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # prefixes of the ids in folders that could not be read
    sidecars: dict[str, str] = field(default_factory=dict)  # a picture's id to the name of its XMP file


class Exclusions:
    """What is not indexed: hidden names, system folders, and patterns as in a .gitignore file."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        try:
            self._patterns = GitIgnoreSpec.from_lines(patterns) if patterns else None
        except (ValueError, re.error) as error:
            raise InputError(f"--exclude: {error}; write a pattern such as drafts/ or *_small.jpg.") from None

    def __contains__(self, name: str) -> bool:
        """For a file, or a folder with its final slash, whose parent is not excluded."""
        hidden = name.rstrip("/").rpartition("/")[2].startswith(".")
        system = name.endswith("/") and _SYSTEM_FOLDER.search(name)
        return bool(hidden or system or (self._patterns and self._patterns.match_file(name)))

    def covers(self, name: str) -> bool:
        """Whether a file, or any folder above it, is excluded."""
        return name in self or any(name[: slash.end()] in self for slash in re.finditer("/", name))


def list_pictures(root: Path, known: Container[str] = (), exclude: Sequence[str] = ()) -> Listing:
    """`Exclusions` are passed over, as is an index; links are followed, to each folder once.

    A file whose extension says nothing is looked into, unless it is `known` to be a picture.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a folder; give the folder that holds the pictures.")
    listing, visited, excluded = Listing(), set(), Exclusions(exclude)
    others: list[str] = []
    plain, linked = [""], list[str]()  # real folders first, so that a picture keeps its id when a link to it appears
    while plain or linked:
        prefix = plain.pop() if plain else linked.pop()
        try:
            status = (root / prefix).stat()
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name)
        except OSError as error:
            listing.closed.append(prefix)
            listing.skipped.append(Skipped(_printable(prefix), f"folder cannot be read: {error.strerror}"))
            continue
        if prefix and any(entry.name in _MARKERS for entry in entries):
            continue
        for entry in entries:
            name = prefix + entry.name
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                if f"{name}/" not in excluded:
                    (linked if entry.is_symlink() else plain).append(f"{name}/")
            elif name not in excluded:
                if entry.is_symlink() and not os.path.exists(entry) and f"{name}/" not in excluded:
                    listing.closed.append(f"{name}/")  # it may lead to a drive that is not mounted
                if is_picture(name, lambda: name in known or _may_be_picture(entry)):  # noqa: B023
                    _add(listing, name, entry)
                else:
                    others.append(name)
    return paired(listing, others)


def is_picture(name: str, look_inside: Callable[[], bool]) -> bool:
    """Also true for kinds that cannot be read, so that they are listed as skipped."""
    suffix = _suffix(name)
    return bool(
        READ.fullmatch(suffix) or NOT_READ.fullmatch(suffix) or (not _OTHER.fullmatch(suffix) and look_inside())
    )


def refusal(name: str) -> str | None:
    """Why a picture of this name cannot be indexed."""
    if NOT_READ.fullmatch(_suffix(name)):
        return f"{_suffix(name)} pictures are not read; convert it to JPEG or PNG"
    return "its name is not valid Unicode; rename it" if _printable(name) != name else None


def paired(listing: Listing, others: Iterable[str]) -> Listing:
    """Find each picture's sidecar among the other files. A raw file and its JPEG are one photo, shown by the JPEG."""
    if raws := [name for name in listing.files if RAW.fullmatch(_suffix(name))]:
        twins = {_stem(name) for name in listing.files if _suffix(name) in (".jpg", ".jpeg", ".heic", ".hif")}
        for name in raws:
            if _stem(name) in twins:
                del listing.files[name]
    if sidecars := {name[:-4]: name for name in others if _suffix(name) == ".xmp"}:
        found = ((name, sidecars.get(name) or sidecars.get(_stem(name))) for name in listing.files)
        listing.sidecars = {name: sidecar for name, sidecar in found if sidecar}
    return listing


def stamp(status: os.stat_result) -> str:
    """The change time catches a file replaced by one of the same size and modification time."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _add(listing: Listing, name: str, entry: os.DirEntry[str]) -> None:
    if not (reason := refusal(name)):
        try:
            if entry.is_file():
                listing.files[name] = stamp(entry.stat())
            else:
                reason = "a broken link, or not a regular file"
        except OSError as error:
            reason = error.strerror
    if reason:
        listing.skipped.append(Skipped(_printable(name), reason))


def _may_be_picture(entry: os.DirEntry[str]) -> bool:
    return bool(media_type(entry.path)) if os.path.isfile(entry) else entry.is_symlink()


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
