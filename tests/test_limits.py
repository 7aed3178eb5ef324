"""The limits on size, tried on both sides under a cap on memory and processor time."""

import gzip
import os
import struct
import subprocess
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image

from retrieval.files.delimited import LONGEST_CELL
from retrieval.files.text import LONGEST_TEXT
from retrieval.serving import limits
from tests.server import serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
CAPPED = """
import resource, sys
from pathlib import Path
from retrieval import InputError
from retrieval.events.logs import read_logs
from retrieval.catalog.names import Names
from retrieval.files.pictures import Framing, Unreadable, read_pixels
used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + int(sys.argv[1]) * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
file = Path(sys.argv[2])
try:
    print(eval(sys.argv[3]))
except (InputError, Unreadable) as refusal:
    print(refusal)
"""
PICTURE = "[read_pixels(file, Framing(32, 32, mode, 'bicubic'))[15:17].max() for mode in {}]"
LOG = "len(read_logs([file], Names(['a.jpg'])).rows)"


def capped(megabytes, file, expression):
    command = [sys.executable, "-c", CAPPED, str(megabytes), file, expression]
    return subprocess.check_output(command, text=True, env=os.environ | {"POLARS_MAX_THREADS": "2"}).strip()


def grey_png(file, width, height, depth=8, whole=True):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    packer, line = zlib.compressobj(1), b"\0" + b"\x80" * (width * depth // 8 * whole)
    pixels = b"".join(packer.compress(line) for _ in range(height * whole)) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, depth, 0, 0, 0, 0)
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b""))
    return file


def test_200_megapixels(tmp_path):
    Image.new("L", (16320, 12240), 128).save(tmp_path / "a.jpg")
    assert "128" in capped(60, tmp_path / "a.jpg", PICTURE.format(["squash"]))
    assert "128" in capped(520, grey_png(tmp_path / "a.png", 16320, 12240, 16), PICTURE.format(["squash"]))


@pytest.mark.parametrize("size", [(60_000, 600), (500_000, 2), (2, 500_000)])
def test_a_panorama(tmp_path, size):
    answer = capped(300, grey_png(tmp_path / "a.png", *size), PICTURE.format(["squash", "shortest", "longest"]))
    assert answer.count("128") == 3


@pytest.mark.parametrize("size", [(16_000, 16_000), (100_000, 100_000), (1, 500_001)])
def test_more_is_refused_from_the_header(tmp_path, size):
    assert "more than 250 megapixels" in capped(
        30, grey_png(tmp_path / "a.png", *size, whole=False), PICTURE.format(["squash"])
    )


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ("query,image\n" + "a" * LONGEST_CELL + ",a.jpg", "1"),
        ("query,image\n" + "a" * (LONGEST_CELL + 1) + ",a.jpg", "field limit"),
        ("note\n" * 49 + "query,image\ndog,a.jpg", "1"),
        ("note\n" * 50 + "query,image\ndog,a.jpg", "no `query` column"),
        ('{"query": "a", "image": "a.jpg", "x": ' + "[" * 100_000 + "}", "not valid JSON"),
    ],
    ids=["cell", "longer cell", "notes", "more notes", "nesting"],
)
def test_tables(tmp_path, content, answer):
    (tmp_path / "log").write_text(content)
    said = capped(400, tmp_path / "log", LOG)
    assert said == answer if answer.isdigit() else answer in said


def test_files_that_unpack_without_end(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"a" * 10**7) * 500)
    assert "256,000,000 characters" in capped(900, tmp_path / "log.gz", LOG)
    with zipfile.ZipFile(tmp_path / "log.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", bytes(LONGEST_TEXT + 1))
    assert "unpacks to over" in capped(400, tmp_path / "log.xlsx", LOG)


@pytest.mark.parametrize(
    ("start", "part"),
    [(b"", b","), (b"", b"\t"), (b"query,image\ndog,a.jpg", b","), (b"query,image\n", b'"\n",' + b"," * 996)],
    ids=["commas", "tabs", "below a header", "a row of many lines"],
)
def test_a_row_without_end(tmp_path, start, part):
    (tmp_path / "log.gz").write_bytes(gzip.compress(start) + gzip.compress(part * (10**7 // len(part))) * 20)
    assert "over 16,384 columns" in capped(900, tmp_path / "log.gz", LOG)


def test_a_sheet_with_a_stray_cell_far_away(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["query", "image"])
        sheet.write(1_048_575, 16_383, "x")
    assert "cells" in capped(400, tmp_path / "log.xlsx", LOG)


def test_requests_at_and_past_their_limits(store_front, shop, tmp_path):
    small = (shop.pictures / "000.png").read_bytes()
    large, larger = (grey_png(tmp_path / "a.png", 8000, height, 16).read_bytes() for height in (8000, 8001))
    with serving(store_front.folder.path, "--field", "brand", "--no-record", CLICKSIGHT_THREADS="2") as server:

        def upload(content):
            return server.post("/search", content=content).status_code

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(upload, [small] * 4)) == {200}
            process = psutil.Process(server.process.pid)
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 600 * 10**6,) * 2)
            process.rlimit(psutil.RLIMIT_CPU, (round(sum(process.cpu_times()[:2])) + 60,) * 2)
            assert list(pool.map(upload, [large] * 4 + [larger])) == [200] * 4 + [413]
        assert [upload(small.ljust(limits.UPLOAD_BYTES + more, b"\0")) for more in (0, 1)] == [200, 413]
        for name, most in (
            ("q", lambda more: "犬" * (limits.QUERY + more)),
            ("k", lambda more: limits.HITS + more),
            ("offset", lambda more: 9999 + more),
            ("user", lambda more: "u" * (limits.NAME + more)),
            ("where", lambda more: [f"brand={n}" for n in range(limits.FILTERS + more)]),
        ):
            answers = [server.get("/search", params={"q": "a", name: most(more)}) for more in (0, 1)]
            assert [answer.status_code for answer in answers] == [200, 422]
