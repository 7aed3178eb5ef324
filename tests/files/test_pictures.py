import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from retrieval.files import pictures
from retrieval.files.pictures import Framing, TooLarge, Unreadable, media_type, open_picture, read_pixels

FRAMING = Framing(32, 32, "squash", "bicubic")
RAMP = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))


def read(picture, kind, **options):
    return pixels_of(saved_as(picture, kind, **options))


def saved_as(picture, kind, **options):
    file = io.BytesIO()
    if kind == "HEIF":  # registering this writer would also replace the product's reader
        pillow_heif.encode(picture.mode, picture.size, picture.tobytes(), file, **options)
    else:
        picture.save(file, kind, **options)
    return file.getvalue()


def pixels_of(content):
    return read_pixels(io.BytesIO(content), FRAMING).astype(int)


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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "JXL"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    stored = Image.fromarray(np.kron([[0, 90, 250], [160, 40, 200]], np.ones((100, 100))).astype(np.uint8)).convert(
        "RGB"
    )
    stored.getexif()[0x0112] = orientation
    exif = stored.getexif().tobytes()
    if kind == "JXL":
        saved = pixels_of(imagecodecs.jpegxl_encode_jpeg(saved_as(stored, "JPEG", exif=exif)))
    else:
        saved = read(stored, kind, exif=exif)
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


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_none_of_its_picture(options):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 120, 3), np.uint8))
    whole = saved_as(noise, "JPEG", **options)
    trailers = [b"", bytes(300)] + ([] if "progressive" in options else [b"Panorama_Shot_Info\xff\x12\xff\xc0SEFT"])
    for trailer in trailers:
        assert np.array_equal(pixels_of(whole[:-2] + trailer), pixels_of(whole))
    for share in (0.2, 0.5, 0.9, 0.99):
        with pytest.raises(Unreadable, match="truncated"):
            pixels_of(whole[: int(share * len(whole))])


@pytest.mark.parametrize("white", [1, 4, 255, 4095, 65535])
@pytest.mark.parametrize("stray", [1.01, 500, np.inf, np.nan, -9999])
def test_a_stray_pixel_does_not_darken_a_float_picture(white, stray):
    values = RAMP.astype(np.float32) * (white / 255)
    values[3, 3] = stray * white
    assert np.abs(read(Image.fromarray(values), "TIFF") - read(Image.fromarray(RAMP), "PNG")).mean() < 3


@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl_of_each_depth(container):
    colour = np.dstack([RAMP] * 3)
    opaque = np.dstack([colour, np.full_like(RAMP, 255)])
    for values in (RAMP, colour, opaque, colour.astype(np.uint16) * 257, colour.astype(np.float32) / 255):
        content = imagecodecs.jpegxl_encode(values, lossless=True, usecontainer=container)
        assert np.abs(pixels_of(content) - read(Image.fromarray(RAMP), "PNG")).mean() < 1
    assert media_type(io.BytesIO(content)) == "image/jxl"
    with pytest.raises(Unreadable):
        pixels_of(content[:-20])


@pytest.mark.parametrize("size", [(8, 8), (64, 48), (160, 90), (33, 700), (9000, 3)])
def test_jpeg_xl_is_measured_and_refused_from_its_header(size):
    header = io.BytesIO(imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint8), effort=1)[:16])
    with open_picture(header) as file:
        assert file.size == size
    with pytest.raises(TooLarge):
        read_pixels(header, FRAMING, most_pixels=60)


def dng(preview, orientation=1, description=None):
    """As cameras write it: a preview first, and the sensor's data below. The sensor saw red."""
    sensor = np.tile(np.array([[40000, 0], [0, 0]], np.uint16), (32, 48))
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Acme"), (272, "s", 0, "One"), (274, "H", 1, orientation)]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        if preview is not None:
            text = {"description": description, "metadata": None}
            tiff.write(preview, compression="jpeg", subfiletype=1, subifds=1, extratags=camera, **text)
        tiff.write(sensor, photometric="cfa", extratags=mosaic + (camera if preview is None else []), metadata=None)
    return file.getvalue()


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_raw_file_is_read_through_its_preview(orientation):
    preview = Image.fromarray(np.dstack([RAMP] * 3))
    preview.getexif()[0x0112] = orientation
    content = dng(np.asarray(preview), orientation)
    assert np.abs(pixels_of(content) - read(ImageOps.exif_transpose(preview), "BMP")).mean() < 4
    with open_picture(io.BytesIO(content)) as file:
        assert file.format == "RAW"


def test_a_raw_file_without_a_preview_is_developed_and_a_cameras_tiff_is_no_raw_file():
    assert pixels_of(dng(None))[16, 16].tolist() == pytest.approx([255, 0, 0], abs=20)
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(RAMP, subifds=1, extratags=[(271, "s", 0, "Acme")])
        tiff.write(RAMP[::2, ::2], subfiletype=1)
    assert media_type(file) == "image/tiff"
