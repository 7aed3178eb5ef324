"""JPEG XL for Pillow. The published plugin is under the GPL, so this one wraps libjxl as imagecodecs ships it."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image, ImageFile

_BARE, _CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
_RATIOS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_LARGEST_BOX = 4 << 20  # bytes of EXIF or XMP


class JpegXlFile(ImageFile.ImageFile):
    """Its size is known from the header, and its pixels come out upright, whatever its EXIF says."""

    format = "JXL"
    format_description = "JPEG XL"

    def _open(self) -> None:
        assert self.fp
        start = self.fp.read(len(_CONTAINER))
        header = start + self.fp.read(16) if start.startswith(_BARE) else b""
        for kind, content in () if header else _boxes(self.fp):
            if kind in (b"jxlc", b"jxlp") and len(header) < 16:
                header += content[4:] if kind == b"jxlp" else content
            elif kind == b"Exif":
                self.info["exif"] = content[4 + int.from_bytes(content[:4]) :]
            elif kind == b"xml ":
                self.info["xmp"] = content
        if not header.startswith(_BARE):
            raise SyntaxError("no JPEG XL codestream")
        self._size, self._mode = _upright_size(header[2:]), "RGB"

    def load(self) -> "Image.core.PixelAccess | None":
        if self._im is None:
            import imagecodecs

            assert self.fp
            self.fp.seek(0)
            pixels = imagecodecs.jpegxl_decode(self.fp.read(), index=0, numthreads=1)
            if pixels.dtype != np.uint8:
                pixels = pixels >> 8 if pixels.dtype == np.uint16 else np.nan_to_num(pixels).clip(0, 1) * 255 + 0.5
            decoded = Image.fromarray(pixels.astype(np.uint8, copy=False))
            self.im, self._mode, self._size = decoded.im, decoded.mode, decoded.size
        return Image.Image.load(self)


def register() -> None:
    Image.register_open("JXL", JpegXlFile, lambda start: start.startswith((_BARE, _CONTAINER)))
    Image.register_mime("JXL", "image/jxl")


def _boxes(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each box's type and the start of its content, unpacked."""
    while len(head := file.read(8)) == 8:
        size, kind = int.from_bytes(head[:4]), head[4:]
        length = int.from_bytes(file.read(8)) - 16 if size == 1 else size - 8 if size else 1 << 40  # 0: to the end
        if length < 0:
            return
        content = file.read(min(length, _LARGEST_BOX if kind in (b"Exif", b"xml ", b"brob") else 32))
        if kind == b"brob":
            import imagecodecs

            with suppress(RuntimeError):
                yield content[:4], bytes(imagecodecs.brotli_decode(content[4:], out=_LARGEST_BOX))
        else:
            yield kind, content
        if not size:
            return
        file.seek(length - len(content), io.SEEK_CUR)


def _upright_size(header: bytes) -> tuple[int, int]:
    """SizeHeader and the start of ImageMetadata, in ISO/IEC 18181-1."""
    bits = int.from_bytes(header[:16], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (1 + take(5)) if small else 1 + take((9, 13, 18, 30)[take(2)])

    small = take(1)
    height = side()
    ratio = _RATIOS[take(3)]
    width = height * ratio[0] // ratio[1] if ratio else side()
    turned = not take(1) and take(1) and take(3) >= 4  # not all default; extra fields; orientation - 1
    return (height, width) if turned else (width, height)
