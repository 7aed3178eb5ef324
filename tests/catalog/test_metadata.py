"""Titles, captions and keywords inside pictures and beside them."""

import io
import json

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin
from PIL.PngImagePlugin import PngInfo

from retrieval.catalog.metadata import add_keywords, read_metadata
from retrieval.errors import InputError
from tests.files.test_pictures import dng, saved_as

Tag = ExifTags.Base
WIDE = Image.new("RGB", (60, 40))
SHAPE = {"orientation": "landscape", "width": "60", "height": "40"}


def packet(title="", keywords=(), more=""):
    subject = "".join(f"<r:li>{keyword}</r:li>" for keyword in keywords)
    return (
        '<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description r:about="" '
        f'xmlns:d="http://purl.org/dc/elements/1.1/" xmlns:p="http://ns.adobe.com/photoshop/1.0/" {more}>'
        f'<d:title><r:Alt><r:li xml:lang="de">anders</r:li><r:li xml:lang="x-default">{title}</r:li></r:Alt></d:title>'
        f"{f'<d:subject><r:Bag>{subject}</r:Bag></d:subject>' if keywords else ''}"
        '</r:Description></r:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def exif_of(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def with_iptc(jpeg, records):
    block = b"".join(b"\x1c\x02%c%s%s" % (number, len(text).to_bytes(2), text) for number, text in records)
    segment = b"Photoshop 3.0\08BIM\x04\x04\0\0" + len(block).to_bytes(4) + block
    return jpeg[:2] + b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment + jpeg[2:]


def read(content, sidecar=b""):
    return read_metadata(io.BytesIO(content), sidecar)


def test_real_files(data):
    falcon = read_metadata(data / "cameras/prairie_falcon.jpg")
    assert (falcon["headline"], falcon["taken"]) == ("Prairie falcon female with eggs", "2022-03-31T11:31:56")
    assert "four eggs" in falcon["caption"] and "raptors" in json.loads(falcon["keywords"])
    assert "Blue Square" in json.loads(read_metadata(data / "cameras/BlueSquare.jpg")["keywords"])
    assert {"Frost", "Yard"} <= set(json.loads(read_metadata(data / "cameras/picasa.jpg")["keywords"]))
    assert read_metadata(data / "cameras/8bit-sRGB.jxl").keys() == SHAPE.keys()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "JXL"])
def test_xmp_in_each_format(kind):
    own = packet("Möwe", ["gull", "sea, north"], 'p:DateCreated="2024-05-01T10:15:00+02:00" p:City="Kiel"')
    (png := PngInfo()).add_itxt("XML:com.adobe.xmp", own.decode())
    content = saved_as(WIDE, kind.replace("JXL", "JPEG"), xmp=own, pnginfo=png, tiffinfo={700: own})
    cells = {"headline": "Möwe", "keywords": '["gull", "sea, north"]', "taken": "2024-05-01T10:15:00"}
    assert read(imagecodecs.jpegxl_encode_jpeg(content) if kind == "JXL" else content) == SHAPE | cells


def test_a_sidecar_overrules_xmp_then_iptc_then_exif_and_keywords_add_up():
    windows = {Tag.XPTitle: "exif\0".encode("utf-16-le"), Tag.XPKeywords: "e;Sea\0".encode("utf-16-le")}
    inner = {ExifTags.IFD.Exif: {Tag.DateTimeOriginal: "2024:05:01 10:15:00"}, ExifTags.IFD.GPSInfo: {1: "N"}}
    exif = exif_of(windows | inner | {Tag.ImageDescription: "Straße".encode()})
    records = [(5, "café".encode("cp1252")), (25, b"i"), (25, "海".encode()), (55, b"20240501"), (90, b"Kiel")]
    iptc = with_iptc(saved_as(WIDE, "JPEG", exif=exif), records)
    every = with_iptc(saved_as(WIDE, "JPEG", exif=exif, xmp=packet("xmp", ["x"])), records)
    found = [read(saved_as(WIDE, "JPEG", exif=exif)), read(iptc), read(every), read(every, packet("side", ["sea"]))]
    assert [cells.pop("headline") for cells in found] == ["exif", "café", "xmp", "side"]
    assert json.loads(found[-1].pop("keywords")) == ["e", "i", "sea", "x", "海"]
    assert found[-1] == SHAPE | {"caption": "Straße", "taken": "2024-05-01T10:15:00"}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_the_size_is_that_of_the_upright_picture(kind):
    cells = read(saved_as(WIDE, kind, exif=exif_of({Tag.Orientation: 6})))
    assert cells == {"orientation": "portrait", "width": "40", "height": "60"}


def test_boilerplate_is_dropped_but_not_captions_about_cameras():
    def caption(text):
        tags = {Tag.ImageDescription: text, Tag.Make: "Acme", Tag.Model: "One"}
        return read(saved_as(WIDE, "JPEG", exif=exif_of(tags))).get("caption")

    noise = ["OLYMPUS DIGITAL CAMERA         ", "SONY DSC", "KONICA MINOLTA DIGITAL CAMERA", "   ", "default", "dav"]
    noise += ["DCIM\\100GOPRO\\GOPR0012.JPG", "<Samsung D70 / D75>", "IMG_0042", "Created with GIMP", "ACME ONE"]
    assert [text for text in noise if caption(text)] == []
    real = ["A boy holding a digital camera", "Ozone layer", "ozone", "NASA LAUNCH", "Made with love", "Smart"]
    assert list(map(caption, real)) == real


def test_a_raw_files_caption_and_damaged_blocks():
    assert read(dng(np.zeros((48, 64, 3), np.uint8), description="A heron"))["caption"] == "A heron"
    unset = exif_of({Tag.ImageDescription: "A heron", ExifTags.IFD.Exif: {Tag.DateTimeOriginal: "0000:00:00 00:00:00"}})
    entities = b'<!DOCTYPE x [<!ENTITY a "b">]>' + packet("&a;")
    assert read(saved_as(WIDE, "JPEG", exif=unset, xmp=packet("cut")[:-50]), entities) == SHAPE | {"caption": "A heron"}
    assert read(b"no picture") == {}


def test_keywords_are_added_to_a_sidecar_and_the_picture_is_untouched(tmp_path):
    content = saved_as(WIDE, "JPEG", xmp=packet("Gull", ["bird"]))
    for name in ("a.jpg", "b.jpg", "c.jpg", "d.NEF"):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "b.xmp").write_bytes(packet("Mine", more='p:Instructions="keep"'))
    (tmp_path / "c.jpg.xmp").write_bytes(b"<half")
    assert not add_keywords(tmp_path / "a.jpg", ["Bird"])
    for name in ("a.jpg", "b.jpg", "d.NEF"):
        assert add_keywords(tmp_path / name, ["sea & sky"]) and not add_keywords(tmp_path / name, ["Sea & Sky"])
    with pytest.raises(InputError, match="left alone"):
        add_keywords(tmp_path / "c.jpg", ["sea"])
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert [files.pop(name) for name in ("a.jpg", "b.jpg", "c.jpg", "d.NEF", "c.jpg.xmp")] == [content] * 4 + [b"<half"]
    assert {name: read(b"", sidecar) for name, sidecar in files.items()} == {
        "a.jpg.xmp": {"keywords": '["bird", "sea & sky"]'},
        "b.xmp": {"headline": "Mine", "keywords": "sea & sky"},
        "d.xmp": {"keywords": '["bird", "sea & sky"]'},
    }
    assert b'p:Instructions="keep"' in files["b.xmp"] and b"<?xpacket end" in files["b.xmp"]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.lists(st.text(max_size=6), max_size=3), max_size=3))
def test_a_sidecar_stays_readable_whatever_is_added(tmp_path_factory, rounds):
    picture = tmp_path_factory.mktemp("sidecar") / "a.jpg"
    for keywords in [["first", "second"], *rounds]:
        add_keywords(picture, keywords)
    assert {"first", "second"} <= set(json.loads(read(b"", picture.with_suffix(".jpg.xmp").read_bytes())["keywords"]))


def test_a_png_is_not_decoded_for_metadata_that_follows_its_pixels(monkeypatch):
    plain, late = saved_as(WIDE, "PNG"), io.BytesIO()
    PngImagePlugin.putchunk(late, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + packet("Late"))
    PngImagePlugin.putchunk(late, b"eXIf", exif_of({Tag.ImageDescription: "A heron"})[6:])
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", lambda self: pytest.fail("decoded"))
    assert read(plain) == SHAPE
    assert read(plain[:-12] + late.getvalue() + plain[-12:]) == SHAPE | {"headline": "Late", "caption": "A heron"}
