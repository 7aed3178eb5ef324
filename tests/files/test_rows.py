"""polars reads the regular parts of a long file, and Python the rest. Both must give the same."""

import json
from datetime import UTC, date, datetime
from unittest.mock import patch

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from retrieval import InputError
from retrieval.files import delimited, records, rows
from retrieval.files.amounts import amount, notation_of
from retrieval.files.tables import LINE, Layout, read_table
from retrieval.files.text import open_text
from retrieval.files.times import moment_of

LAYOUT = Layout("a table", ("query", "image"), keeps_others=True)


def outcome(path, block):
    with (
        patch.object(rows, "_SAMPLE", 1),
        patch.object(delimited, "BLOCK", block),
        patch.object(records, "BLOCK", block),
    ):
        try:
            return read_table(path, LAYOUT).rows(named=True)
        except InputError as refusal:
            return str(refusal)


CELLS = [
    "a",
    "",
    " ",
    "é b",
    '"a"',
    '""',
    '"a,b"',
    '"a""b"',
    '"a\nb"',
    ' "a"',
    'a"',
    '"a"b',
    "\ufeffa",
    "#a",
    "\0",
    "\r",
]


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4) | st.just(["query", "image", "x"]), max_size=8),
    st.sampled_from(",;|\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([1, 12, 1000]),
)
def test_both_readers_of_csv_agree(tmp_path_factory, cells, separator, end, block):
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    path.write_bytes(end.join(map(separator.join, [["query", "image", "x"], *cells])).encode())
    quick = outcome(path, block)
    with patch.object(delimited._Parser, "regular", return_value=None):
        assert quick == outcome(path, 1000)


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3) | st.just([1])


@settings(max_examples=100, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(["query", "image", "x.é"]), VALUES), max_size=6))
def test_both_readers_of_json_lines_agree(tmp_path_factory, objects):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, [{"query": "a", "image": "b"}] * 2 + objects)))
    quick = outcome(path, 1)
    with patch.object(records, "_flat_lines", return_value=None):
        assert quick == outcome(path, 1000)


def test_a_fault_far_down_is_given_its_line(file):
    start = "query,image\r\n" + '"a, b",c\r\n' * 5000 + '"two\nlines",c\r\n\r\n' + "a,c\r\n" * 5000
    assert outcome(file(start), 9000)[-1][LINE] == 10_004
    assert "line 10005: 3 cells" in outcome(file(start + "a,b,c"), 9000)


def test_whether_tabs_are_quoted(file):
    bare = read_table(file("query\timage\n" + "a\tb\n" * 60 + '"a\tb\n'), LAYOUT)
    quoted = read_table(file("query\timage\n" + ('"' + "a\n" * 9999 + 'z"\tb\n') * 60), LAYOUT)
    assert (bare["query"][-1], quoted["image"].to_list()) == ('"a', ["b"] * 60)


@settings(deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")), st.integers(65_530, 65_536))
def test_valid_utf8_is_never_misread(tmp_path_factory, text, place):
    path = tmp_path_factory.getbasetemp() / "text"
    for whole in ("a" + text, "a" * place + text, "é" + "a" * (place + 65_534) + text):
        path.write_bytes(whole.encode())
        with open_text(path) as stream:
            assert stream.read() == whole


@pytest.mark.parametrize("text", ["blå tröja", "½ size", "20 €", "it’s", "café"])
@pytest.mark.parametrize("plain_lines", [0, 100_000])
def test_windows_1252_wherever_its_first_letter_is(file, text, plain_lines):
    with open_text(file(("a,b\n" * plain_lines + text).encode("cp1252"))) as stream:
        assert stream.readlines()[-1] == text


def test_parquet_values_become_text_as_json_values_do(tmp_path):
    moment = datetime(2026, 9, 1, 10, 15)
    values = {"query": "a", "image": 7.0, "n": 1.5, "nan": float("nan"), "yes": True, "list": ["é"], "in": {"x": 1}}
    values |= {"day": date(2026, 9, 1), "naive": moment, "zoned": moment.replace(tzinfo=UTC)}
    pl.DataFrame([values | {"bytes": b"x"}]).write_parquet(tmp_path / "parquet")
    (tmp_path / "json").write_text(json.dumps(values, default=str))
    assert read_table(tmp_path / "parquet", LAYOUT).equals(read_table(tmp_path / "json", LAYOUT))


@pytest.mark.parametrize("since_1904", [False, True])
def test_a_workbooks_dates_stay_dates(tmp_path, since_1904):
    with xlsxwriter.Workbook(tmp_path / "book", {"date_1904": since_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["query", "image"])
        sheet.write_datetime(1, 0, datetime(2026, 9, 1, 10, 15), book.add_format({"num_format": "d/m/yy h:mm"}))
    assert read_table(tmp_path / "book", LAYOUT)["query"].to_list() == ["2026-09-01 10:15:00"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["2026:09:13 10:15:00", "0000:00:00 00:00:00"]),
        ("Date Added", ["46278.4270833", "46001"]),
        ("createdAt", ["46278,4270833"]),
        ("x", ["46278.4270833", "46001", "2026-01-01"]),
    ],
)
def test_exif_and_serial_dates_in_a_catalogue(name, cells):
    assert amount(cells[0], notation_of(cells, name)) == moment_of("2026-09-13T10:15")


@pytest.mark.parametrize("name", ["price", "postcode", "added value", "units per day", ""])
def test_other_numbers_of_five_digits_stay_numbers(name):
    assert amount("46278", notation_of(["46278", "46001"], name)) == 46278
