"""Finds the picture files below a folder."""

import os
import re
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from retrieval.errors import InputError
from retrieval.files.pictures import media_type

MANIFEST = "clicksight-index.json"  # marks an index folder
READ = re.compile(r"\.(p?jpe?g|jpe|jfif|mpo|a?png|webp|gif|bmp|tiff?|avif|hei[cf]|hif|jp2|j2k|p[pgbn]m|ico)")
NOT_READ = re.compile(
    r"\.(svgz?|ps[db]|eps|ai|jxl|jxr|exr|hdr|dng|cr[23w]|nef|nrw|arw|raf|raw|orf|rw2|pef|srw|xcf|tga|pcx|dds|[we]mf)"
)


@dataclass(frozen=True)
class Skipped:
    id: str
    reason: str


@dataclass
class Listing:
    files: dict[str, str] = field(default_factory=dict)  # id to a stamp that changes when the file does
    skipped: list[Skipped] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # prefixes of the ids in folders that could not be read


def list_pictures(root: Path, known: Container[str] = ()) -> Listing:
    """Hidden files and folders are passed over, as is an index; links are followed, to each folder once.

    A file without an extension is looked into, unless it is `known` to be a picture.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a folder; give the folder that holds the pictures.")
    listing, visited = Listing(), set()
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
        if prefix and any(entry.name == MANIFEST for entry in entries):
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                (linked if entry.is_symlink() else plain).append(f"{prefix}{entry.name}/")
            else:
                if entry.is_symlink() and not os.path.exists(entry):  # it may lead to a drive that is not mounted
                    listing.closed.append(f"{prefix}{entry.name}/")
                _add(listing, prefix + entry.name, entry, known)
    return listing


def stamp(status: os.stat_result) -> str:
    """The change time catches a file replaced by one of the same size and modification time."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _add(listing: Listing, name: str, entry: os.DirEntry[str], known: Container[str]) -> None:
    suffix, reason = os.path.splitext(name)[1].lower(), None
    if NOT_READ.fullmatch(suffix):
        reason = f"{suffix} pictures are not read; convert it to JPEG or PNG"
    elif not (READ.fullmatch(suffix) or (not suffix and (name in known or _may_be_picture(entry)))):
        return
    elif _printable(name) != name:
        reason = "its name is not valid Unicode; rename it"
    else:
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


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
