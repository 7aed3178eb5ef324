import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from retrieval.files import pictures
from retrieval.files.pictures import Framing, Unreadable, read_pixels

FRAMING = Framing(32, 32, "squash", "bicubic")
RAMP = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))


def read(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return read_pixels(file, FRAMING).astype(int)


def test_every_way_of_saving_shows_the_same():
    grey = Image.fromarray(RAMP)
    turned = Image.Exif()
    turned[0x0112] = 6
    saved = [
        read(grey.rotate(90, expand=True), "JPEG", exif=turned),
        read(grey.convert("CMYK"), "JPEG"),
        read(grey.convert("P"), "GIF"),
        read(Image.fromarray(RAMP.astype(np.uint16) * 257), "PNG"),
        read(Image.fromarray(RAMP.astype(np.float32) / 255), "TIFF"),
        read(grey.convert("RGB"), "HEIF"),
        read(grey.resize((3200, 2400)), "JPEG"),
    ]
    assert max(np.abs(pixels - read(grey, "PNG")).mean() for pixels in saved) < 3


@pytest.mark.parametrize(("ink", "ground"), [("red", 255), ("white", 48)])
def test_transparent_pictures_stay_visible(ink, ground):
    logo = Image.new("RGBA", (32, 32))
    logo.paste(ink, (8, 8, 24, 24))
    assert read(logo, "PNG")[0, 0].tolist() == [ground] * 3


def test_a_picture_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 1000)
    with pytest.raises(Unreadable, match="megapixels"):
        read(Image.fromarray(RAMP), "PNG")


@pytest.mark.parametrize("mode", ["shortest", "squash"])
@pytest.mark.parametrize("size", [(61, 40), (40, 57), (20, 20)])
def test_framing_matches_open_clip(tmp_path, mode, size):
    from open_clip import image_transform

    picture = Image.fromarray(np.random.default_rng(0).integers(64, 192, (*size, 3), np.uint8))
    picture.save(tmp_path / "a.png")
    theirs = 255 * image_transform(32, False, (0, 0, 0), (1, 1, 1), resize_mode=mode)(picture).permute(1, 2, 0).numpy()
    assert np.abs(read_pixels(tmp_path / "a.png", Framing(32, 32, mode, "bicubic")) - theirs).max() < 2.5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    stored = Image.fromarray(np.kron([[0, 90, 250], [160, 40, 200]], np.ones((100, 100))).astype(np.uint8)).convert(
        "RGB"
    )
    stored.getexif()[0x0112] = orientation
    saved = read(stored, kind, exif=stored.getexif().tobytes())
    assert np.abs(saved - read(ImageOps.exif_transpose(stored), "BMP")).mean() < 4


def test_shrinking_in_bands_equals_shrinking_at_once(monkeypatch):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (403, 301, 4), np.uint8))
    whole = read(picture, "PNG")
    monkeypatch.setattr(pictures, "_BAND", 3000)
    assert np.array_equal(read(picture, "PNG"), whole)


def test_a_colour_profile_is_applied_and_damaged_metadata_is_not_fatal():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    red = Image.new("RGB", (32, 32), "red")
    assert read(red, "PNG", icc_profile=swapped)[0, 0] == pytest.approx([0, 0, 255], abs=3)
    assert read(red, "PNG", icc_profile=b"junk", exif=b"Exif\0\0junk")[0, 0].tolist() == [255, 0, 0]
