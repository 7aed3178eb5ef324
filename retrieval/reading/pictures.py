"""Picture files to the pixels that a person would see, at a backbone's size."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

MAX_PIXELS = 250_000_000
# Pillow hands some other formats, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO")

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own guard would refuse a 200-megapixel photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

Source = str | Path | IO[bytes]


class Unreadable(Exception):
    """A file that gives no picture; the message is the reason."""


@dataclass(frozen=True)
class Framing:
    """How a backbone wants a picture fitted to its input, in open_clip's words."""

    width: int
    height: int
    resize_mode: str  # squash, shortest (crop the centre) or longest (pad)
    interpolation: str


def read_pixels(source: Source, framing: Framing) -> np.ndarray:
    """Return uint8 [height, width, 3]."""
    picture = read_picture(source, max(framing.width, framing.height))
    size = (framing.width, framing.height)
    method = Image.Resampling[framing.interpolation.upper()]
    if framing.resize_mode == "squash":
        return np.asarray(picture.resize(size, method))
    if framing.resize_mode == "longest":
        return np.asarray(ImageOps.pad(picture, size, method))
    return np.asarray(picture.resize(size, method, _centre(picture.size, size)))


def read_picture(source: Source, side: int) -> Image.Image:
    """Decode upright, in sRGB and opaque; large files shrink, but keep twice `side` each way."""
    try:
        with Image.open(source, formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            file.draft(None, (2 * side, 2 * side))
            ImageOps.exif_transpose(file, in_place=True)
            profile = file.info.get("icc_profile")
            picture = _eight_bit(file)
            factor = min(picture.size) // (2 * side)
            picture = picture.reduce(factor) if factor > 1 else picture.copy()
        alpha = picture.getchannel("A") if picture.mode == "RGBA" else None
        picture = _in_srgb(picture, profile)
        return _on_ground(picture, alpha) if alpha else picture
    except Image.DecompressionBombError:
        raise Unreadable(f"more than {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise Unreadable("empty, or not a picture in a format that can be read") from None
    except Exception as error:  # decoders raise many types on damaged files
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error


def _centre(have: tuple[int, int], want: tuple[int, int]) -> tuple[float, float, float, float]:
    """The box that scaling to whole pixels and then cropping would keep, without scaling the rest."""
    scale = max(want[0] / have[0], want[1] / have[1])
    edges = []
    for old, new in zip(have, want, strict=True):
        scaled = max(new, int(old * scale))
        start = round((scaled - new) / 2)
        edges.append((start * old / scaled, (start + new) * old / scaled))
    return edges[0][0], edges[1][0], edges[0][1], edges[1][1]


def _eight_bit(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow would clip these to white
        values = np.asarray(picture)
        top = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        top = 65535 if picture.mode.startswith("I;16") else top
        return Image.fromarray((values * np.float32(255 / top)).clip(0, 255).round().astype(np.uint8))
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
