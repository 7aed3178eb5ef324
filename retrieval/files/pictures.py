"""Picture files to the pixels that a person would see, at a backbone's size."""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from retrieval.files import jpegxl, raws

MAX_PIXELS, MAX_SIDE = 250_000_000, 500_000
_GIANT, _ONE_GIANT = 30_000_000, threading.Lock()  # pictures of more pixels are decoded one at a time
_BAND = 4_000_000  # pixels
# Pillow hands some other formats, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO", "JXL")
_END_OF_JPEG = b"\xff\xd9"
_NOISE = b"".join(bytes(range(37, 250, 3)) + bytes([0xFF, 0xD0 + restart]) for restart in range(8))

pi_heif.register_heif_opener()
jpegxl.register()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own guard would refuse a 200-megapixel photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

Source = str | Path | IO[bytes]


class Unreadable(Exception):
    """A file that gives no picture; the message is the reason."""


class TooLarge(Unreadable):
    """It is refused from its header, before any decoding."""


@dataclass(frozen=True)
class Framing:
    """How a backbone wants a picture fitted to its input, in open_clip's words."""

    width: int
    height: int
    resize_mode: str  # squash, shortest (crop the centre) or longest (pad)
    interpolation: str


@contextmanager
def open_picture(source: Source, most_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """Its size and metadata are known; its pixels are decoded only when they are used."""
    with open(source, "rb") if isinstance(source, str | Path) else nullcontext(source) as stream:
        stream.seek(0)
        with raws.open_raw(stream, most_pixels) or Image.open(stream, formats=FORMATS) as file:
            yield file


def media_type(source: Source) -> str | None:
    """By the content, whatever the name; None if it is no picture."""
    try:
        with open_picture(source) as file:
            return "image/jpeg" if file.format == "MPO" else Image.MIME.get(file.format or "", "image/x-unknown")
    except Exception as error:  # decoders raise many types
        return "image/x-unknown" if isinstance(error, Image.DecompressionBombError) else None


def read_pixels(source: Source, framing: Framing, most_pixels: int | None = None) -> np.ndarray:
    """Return uint8 [height, width, 3]."""
    picture = read_picture(source, 2 * max(framing.width, framing.height), most_pixels)
    size = (framing.width, framing.height)
    method = Image.Resampling[framing.interpolation.upper()]
    if framing.resize_mode == "squash":
        return np.asarray(picture.resize(size, method))
    if framing.resize_mode == "longest":
        scale = min(size[0] / picture.width, size[1] / picture.height)  # a panorama must not shrink to nothing
        picture = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))), method)
        return np.asarray(ImageOps.pad(picture, size, method))
    return np.asarray(picture.resize(size, method, _centre(picture.size, size)))


def read_preview(source: Source, side: int) -> bytes:
    """A JPEG of at most `side` pixels each way, with none of the file's metadata."""
    picture = read_picture(source, side * 3 // 4)
    picture.thumbnail((side, side))
    picture.info.clear()
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=84)
    return jpeg.getvalue()


def read_picture(source: Source, side: int, most_pixels: int | None = None) -> Image.Image:
    """Decode upright, in sRGB and opaque; large files shrink, but keep `side` pixels each way."""
    most_pixels = most_pixels or MAX_PIXELS
    try:
        with open_picture(source, most_pixels) as file:
            if file.width * file.height > most_pixels or max(file.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            with _ONE_GIANT if file.width * file.height > _GIANT else nullcontext():
                picture = _decoded(file, side)
                turn, profile = orientation(file), file.info.get("icc_profile")
        picture.getexif()[ExifTags.Base.Orientation] = turn
        ImageOps.exif_transpose(picture, in_place=True)
        alpha = picture.getchannel("A") if picture.mode == "RGBA" else None
        picture = _in_srgb(picture, profile)
        return _on_ground(picture, alpha) if alpha else picture
    except Image.DecompressionBombError:
        raise TooLarge(f"more than {most_pixels // 10**6} megapixels, or {MAX_SIDE:,} pixels on a side") from None
    except UnidentifiedImageError:
        raise Unreadable("empty, or not a picture in a format that can be read") from None
    except Exception as error:  # decoders raise many types on damaged files
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error


def orientation(file: Image.Image) -> int:
    """EXIF's number for the turn that the pixels still need."""
    try:
        return 1 if file.format == "JXL" else int(file.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers, too, show a picture whose EXIF is damaged
        return 1


def _decoded(file: Image.Image, side: int) -> Image.Image:
    if not isinstance(file, JpegImageFile) or not (stream := file.fp):
        return _shrunk(file, side)
    first_scan = stream.tell()
    try:
        return _shrunk(file, side)
    except OSError:
        # Some phones write no end marker, or their own data in its place. A decoder that is given one fills in
        # whatever is missing, so the picture is whole only if noise before the marker changes nothing.
        stream.seek(0)
        data = stream.read()
        marker = not file.info.get("progressive") and re.compile(rb"\xff[^\0\xd0-\xd7]").search(data, first_scan)
        data = data[: marker.start()] if marker else data
        ended = (Image.open(io.BytesIO(data + noise + _END_OF_JPEG), formats=["JPEG"]) for noise in (b"", _NOISE))
        plain, noisy = (_shrunk(jpeg, side) for jpeg in ended)
        if plain.tobytes() != noisy.tobytes():
            raise
        return plain


def _shrunk(file: Image.Image, side: int) -> Image.Image:
    """In eight bits, band by band, so that a large picture is never in memory twice."""
    file.draft(None, (side, side))
    file.load()
    factor = max(1, min(file.size) // side)
    rows = factor * max(1, _BAND // (file.width * factor))
    boxes = [(0, top, file.width, min(top + rows, file.height)) for top in range(0, file.height, rows)]
    white = _white(file) if file.mode in ("I", "F") else 65535.0
    picture = None
    for box in boxes:
        band = _eight_bit(file.crop(box), white).reduce(factor)
        picture = picture or Image.new(band.mode, (band.width, -(-file.height // factor)))
        picture.paste(band, (0, box[1] // factor))
    assert picture
    return picture


def _white(file: Image.Image) -> float:
    """These modes do not say what white is. A few highlights or hot pixels must not darken the rest."""
    sample = np.asarray(file.resize((min(file.width, 512), min(file.height, 512)), Image.Resampling.NEAREST))
    lit = sample[np.isfinite(sample) & (sample > 0)]
    bright = float(np.percentile(lit, 99, method="lower")) if lit.size else 0
    return 1 if bright <= 1 else next((top for top in (255, 65535) if top / 8 < bright <= top), bright)


def _centre(have: tuple[int, int], want: tuple[int, int]) -> tuple[float, float, float, float]:
    """The box that scaling to whole pixels and then cropping would keep, without scaling the rest."""
    scale = max(want[0] / have[0], want[1] / have[1])
    edges = []
    for old, new in zip(have, want, strict=True):
        scaled = max(new, int(old * scale))
        start = round((scaled - new) / 2)
        edges.append((start * old / scaled, (start + new) * old / scaled))
    return edges[0][0], edges[1][0], edges[0][1], edges[1][1]


def _eight_bit(picture: Image.Image, white: float) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow would clip these to white
        values = np.nan_to_num(np.asarray(picture) * np.float32(255 / white))
        return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    if picture.has_transparency_data:
        return picture if picture.mode == "RGBA" else picture.convert("RGBA")
    return picture if picture.mode in ("RGB", "L", "CMYK") else picture.convert("RGB")


def _in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if picture.mode == "RGBA":
        picture = picture.convert("RGB")
    if profile:
        try:
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, source, srgb, outputMode="RGB") or picture
        except ImageCms.PyCMSError:
            pass  # viewers, too, ignore a profile that is damaged or made for another mode
    return picture.convert("RGB")


def _on_ground(picture: Image.Image, alpha: Image.Image) -> Image.Image:
    """Lay on white, or on dark grey when nearly all that is visible is itself white."""
    cover = np.asarray(alpha, np.float32)
    pale = np.asarray(picture).min(axis=2) > 225
    vanishes = (cover * pale).sum() > 0.95 * cover.sum()
    ground = Image.new("RGB", picture.size, (48, 48, 48) if vanishes else "white")
    ground.paste(picture, mask=alpha)
    return ground
