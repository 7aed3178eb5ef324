"""Camera raw files, through the preview that the camera put in them."""

import io
import re
import struct
from contextlib import suppress
from typing import IO, BinaryIO, cast

from PIL import ExifTags, Image, TiffImagePlugin

FORMAT = "RAW"
Tag = ExifTags.Base

_TIFF = (b"II*\0", b"MM\0*")
_OWN_SIGNATURE = re.compile(
    rb"II\*\0....CR|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|II\x1a\0\0\0HEAPCCDR|\0MRM|IIII", re.DOTALL
)
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, for each of LibRaw's flips
_SENSOR_DATA = (32803, 34892)  # photometric interpretations: colour filter array, linear raw


def open_raw(file: IO[bytes], most_pixels: int) -> Image.Image | None:
    """None if it is no raw file. Most are TIFF files in which Pillow would see a thumbnail, or nothing."""
    start = file.read(16)
    tags = _first_tags(file, start) if start.startswith(_TIFF) else {}
    from_camera = Tag.Make in tags and (Tag.SubIFDs in tags or tags.get(Tag.PhotometricInterpretation) in _SENSOR_DATA)
    if not (_OWN_SIGNATURE.match(start) or Tag.DNGVersion in tags or from_camera):
        return None
    import rawpy

    file.seek(0)
    try:
        with rawpy.imread(cast(BinaryIO, file)) as raw:
            try:
                data, flip = raw.extract_thumb().data, raw.sizes.flip
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                if raw.sizes.raw_width * raw.sizes.raw_height > most_pixels:
                    raise Image.DecompressionBombError from None
                data, flip = raw.postprocess(half_size=True, use_camera_wb=True), 0  # this turns it upright
    except rawpy.LibRawFileUnsupportedError:
        return None
    picture = Image.open(io.BytesIO(data), formats=["JPEG"]) if isinstance(data, bytes) else Image.fromarray(data)
    picture.format = FORMAT
    exif = picture.getexif()
    exif[Tag.Orientation] = _ORIENTATIONS[flip % 8]
    exif.update({tag: tags[tag] for tag in (Tag.ImageDescription, Tag.Make, Tag.Model) if tag in tags})
    if taken := tags.get(Tag.DateTimeOriginal):
        exif[Tag.DateTimeOriginal] = taken
    if xmp := tags.get(Tag.XMLPacket):
        picture.info["xmp"] = xmp
    return picture


def _first_tags(file: IO[bytes], start: bytes) -> dict[int, object]:
    """Those of the first directory and of its EXIF directory that say what the file is, and what it shows."""
    wanted = (Tag.Make, Tag.Model, Tag.SubIFDs, Tag.PhotometricInterpretation, Tag.DNGVersion, Tag.ImageDescription)
    found: dict[int, object] = {}
    with suppress(SyntaxError, OSError, ValueError, TypeError, struct.error):
        tags = TiffImagePlugin.ImageFileDirectory_v2(start[:8])
        offset = tags.next
        for _ in range(2):
            file.seek(offset)
            tags.load(file)
            found |= {tag: tags[tag] for tag in (*wanted, Tag.XMLPacket, Tag.DateTimeOriginal) if tag in tags}
            if not (offset := tags.get(ExifTags.IFD.Exif)):
                break
    return found
