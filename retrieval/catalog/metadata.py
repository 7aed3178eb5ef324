"""What a picture says about itself, in a sidecar, XMP, IPTC or EXIF. A location is never read."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, time
from pathlib import Path

from PIL import ExifTags, Image, IptcImagePlugin
from PIL.PngImagePlugin import PngImageFile

from retrieval.catalog.cells import list_cell, one_line
from retrieval.catalog.folders import RAW
from retrieval.files import xmp
from retrieval.files.pictures import Source, open_picture, orientation

Tag = ExifTags.Base
Values = dict[str, list[str]]  # for title, headline, caption, keywords and taken; the best first

TEXTS = ("headline", "caption", "keywords")
FIELDS = (*TEXTS, "taken", "orientation", "width", "height")
LONGEST_TEXT, MOST_KEYWORDS = 2000, 200

_PHOTOSHOP = "http://ns.adobe.com/photoshop/1.0/"
_XMP = {
    f"{{{xmp.DC}}}title": "title",
    f"{{{_PHOTOSHOP}}}Headline": "headline",
    f"{{{xmp.DC}}}description": "caption",
    f"{{{xmp.DC}}}subject": "keywords",
    "{http://ns.adobe.com/exif/1.0/}DateTimeOriginal": "taken",
    f"{{{_PHOTOSHOP}}}DateCreated": "taken",
}
_IPTC = {5: "title", 105: "headline", 120: "caption", 25: "keywords", 55: "taken"}
_WINDOWS = {Tag.XPTitle: "title", Tag.XPSubject: "headline", Tag.XPComment: "caption", Tag.XPKeywords: "keywords"}
_PNG_XMP = b"XML:com.adobe.xmp" + bytes(5)
_DATE = re.compile(r"(\d{4})[-:/]?(\d\d)[-:/]?(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?")
# What cameras, phones and editors write when their owner wrote nothing.
_BOILERPLATE = re.compile(
    r"(?-i:[A-Z0-9 .-]*\b(DIGITAL (STILL )?CAMERA|DSC|CAMERA PICTURES?)\b[A-Z0-9 .-]*)"
    r"|(olympus |kodak |minolta )?digital (camera|image|photo)"
    r"|exif_jpeg\w*|default|untitled([ _-]*\d+)?|screenshot|image[ -]?description|description|<.*>|\W*|dcim[\\/].*"
    r"|(created|processed|edited|made) (with|by|using) (the )?(gimp|vsco|snapseed|photoshop|picsart|canva|moldiv).*"
    r"|lead technologies.*|maker:.*date:.*|(img|dscf?|dscn|dji|gopr|pxl|pict|imgp|sam|_mg|_dsc|p)[_ -]?\d{4}[\w-]*"
    r"|[^ ]+\.(jpe?g|png|tiff?|heic|dng|cr[23]|nef|arw)|(?-i:dav|mde|cof|sdr|ptr|rpt|rbt|hdr|oz(nor|edf|hdr)\w*)",
    re.IGNORECASE,
)


def read_metadata(source: Source, sidecar: bytes = b"") -> dict[str, str]:
    """Cells for those of `FIELDS` that are known. `headline` is the picture's own title.

    A sidecar overrules XMP, which overrules IPTC, which overrules EXIF; keywords are those of all four.
    """
    found, cells, camera = [xmp.read_properties(sidecar, _XMP)] if sidecar else [], {}, set()
    with suppress(Exception), _undecoded(source) as file:  # decoders raise many types; ingest reports them
        width, height = file.size[::-1] if orientation(file) > 4 and file.format != "TIFF" else file.size
        shape = "landscape" if width > height else "portrait" if height > width else "square"
        cells = {"orientation": shape, "width": str(width), "height": str(height)}
        for reader in (_xmp, _iptc, _exif):
            with suppress(Exception):  # one damaged block does not cost the others
                found.append(reader(file))
        make, model = (str(file.getexif().get(tag, "")).strip("\0 ").casefold() for tag in (Tag.Make, Tag.Model))
        camera = {make, model, f"{make} {model}"}

    def values(name: str) -> list[str]:
        return [text[:LONGEST_TEXT] for block in found for value in block.get(name, ()) if (text := one_line(value))]

    def written(name: str) -> str:
        texts = (text for text in values(name) if text.casefold() not in camera and not _BOILERPLATE.fullmatch(text))
        return next(texts, "")

    title, headline, caption = written("title"), written("headline"), written("caption")
    keywords = {keyword.casefold(): keyword for keyword in reversed(values("keywords"))}
    cells |= {
        "headline": title or headline,
        "caption": " ".join(dict.fromkeys(text for text in (headline, caption) if text != (title or headline))).strip(),
        "keywords": list_cell(sorted(keywords.values(), key=str.casefold)[:MOST_KEYWORDS]),
        "taken": _taken(found),
    }
    return {name: cell for name, cell in cells.items() if cell}


def joined(name: str, pictures: Iterable[Mapping[str, str]]) -> str:
    """One of `TEXTS`, for an item with these pictures."""
    cells = list(dict.fromkeys(own[name] for own in pictures if name in own))
    if name == "keywords" and len(cells) > 1:
        return list_cell(keyword for cell in cells for keyword in keywords_in(cell))
    return " ".join(cells)


def keywords_in(cell: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(listed := json.loads(cell), list):
            return list(map(str, listed))
    return [cell]


def read_sidecar(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(xmp.LARGEST)
    return b""


def add_keywords(picture: Path, keywords: Iterable[str]) -> bool:
    """Write them to the picture's sidecar, never to the picture. Return whether any was new.

    A new sidecar also gets the picture's own keywords, as photo managers read it in their place.
    """
    # Adobe's programs look for a raw file's a.xmp; darktable, digiKam and Immich for a.jpg.xmp.
    stems = (str(picture), str(picture.with_suffix("")))
    present = (Path(stem + suffix) for stem in stems for suffix in (".xmp", ".XMP") if Path(stem + suffix).exists())
    if sidecar := next(present, None):
        return xmp.add_keywords(sidecar, keywords)
    own: list[str] = []
    with suppress(Exception), _undecoded(picture) as file:
        for reader in (_xmp, _iptc, _exif):
            own += reader(file).get("keywords", ())
    known = {keyword.casefold() for keyword in own}
    new = [keyword for keyword in keywords if keyword.casefold() not in known]
    return bool(new) and xmp.add_keywords(Path(f"{stems[bool(RAW.fullmatch(picture.suffix.lower()))]}.xmp"), own + new)


@contextmanager
def _undecoded(source: Source) -> Iterator[Image.Image]:
    """Pillow would decode a whole PNG, of any size, to reach metadata that follows its pixels."""
    with open_picture(source) as file:
        if isinstance(file, PngImageFile) and (stream := file.fp):
            stream.seek(8)
            while len(head := stream.read(8)) == 8 and head[4:] != b"IEND":
                length = int.from_bytes(head[:4])
                content = stream.read(min(length, xmp.LARGEST)) if head[4:] in (b"eXIf", b"iTXt") else b""
                if head[4:] == b"eXIf":
                    file.info["exif"] = content
                elif content.startswith(_PNG_XMP):
                    file.info["xmp"] = content.removeprefix(_PNG_XMP)
                stream.seek(length - len(content) + 4, os.SEEK_CUR)
            if "Raw profile type exif" not in file.info:  # as ImageMagick writes it
                file.info.setdefault("exif", b"")
        yield file


def _xmp(file: Image.Image) -> Values:
    packet = file.info.get("xmp") or b""
    return xmp.read_properties(packet.encode() if isinstance(packet, str) else packet, _XMP) if packet else {}


def _iptc(file: Image.Image) -> Values:
    records = IptcImagePlugin.getiptcinfo(file) or {}  # type: ignore[arg-type]
    entries = {name: records.get((2, number)) or [] for number, name in _IPTC.items()}
    return {name: list(map(_decoded, own if isinstance(own, list) else [own])) for name, own in entries.items()}


def _exif(file: Image.Image) -> Values:
    exif = file.getexif()
    values = {name: [bytes(exif[tag]).decode("utf-16-le", "ignore")] for tag, name in _WINDOWS.items() if tag in exif}
    values["keywords"] = "".join(values.get("keywords", ())).split(";")
    description = exif.get(Tag.ImageDescription, "")
    description = description.encode("latin-1") if isinstance(description, str) else description  # as Pillow read it
    values["caption"] = [_decoded(description), *values.get("caption", ())]
    values["taken"] = [str(exif.get_ifd(ExifTags.IFD.Exif).get(Tag.DateTimeOriginal) or exif.get(Tag.DateTimeOriginal))]
    return values


def _decoded(text: bytes) -> str:
    """IPTC and EXIF seldom name their encoding. The Metadata Working Group says: UTF-8 if valid, else the system's."""
    try:
        return text.decode()
    except UnicodeError:
        return text.decode("cp1252", "replace")


def _taken(found: list[Values]) -> str:
    """By the clock where it was taken. IPTC holds only the day, so a later block may add the time."""
    moments = []
    for text in (text for block in found for text in block.get("taken", ())):
        if match := _DATE.match(text.strip()):
            with suppress(ValueError):  # a camera whose clock was never set writes zeros
                moments.append(datetime(*(int(part or 0) for part in match.groups())))  # type: ignore[arg-type]
    timed = [moment for moment in moments if moment.date() == moments[0].date() and moment.time() != time.min]
    return (timed or moments)[0].isoformat() if moments else ""
