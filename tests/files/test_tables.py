import csv
import gzip
import io
import json
import shutil
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Index, InputError
from retrieval.catalog.feeds import read_feed
from retrieval.catalog.names import Names
from retrieval.catalog.titles import read_titles
from retrieval.evaluation.judgments import read_judged
from retrieval.events.logs import read_logs
from retrieval.files.times import moment_of, quick_times, read_times, seconds

NAMES = Names(["007.jpg", "cats/a.jpg", "cats/b.png", "dogs/a.jpg"], [("sku-1", 3)])
HEADER = ["query", "image", "clicked", "position"]
ROWS = [
    ["café, noir; très chaud", "007", "1", "1"],
    ['a 12" pizza', "cats/a.jpg", "0", "2"],
    ["null", "b.png", "1", "3"],
]
EXPECTED = [("café, noir; très chaud", 0, True, 1), ('a 12" pizza', 1, False, 2), ("null", 2, True, 3)]


def delimited(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(rows):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet("Notes").write(0, 0, "Exported on Monday")
        sheet = book.add_worksheet()
        for r, row in enumerate(rows, 2):
            sheet.write_row(r, 1, [int(cell) if len(cell) == 1 and cell.isdigit() else cell for cell in row])
    return file.getvalue()


def parquet(rows):
    table = pl.DataFrame(rows[1:], rows[0], orient="row").with_columns(
        pl.col("clicked") == "1", pl.col("position").cast(float)
    )
    table.write_parquet(file := io.BytesIO())
    return file.getvalue()


CLEAN = delimited([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN,
    "semicolons": delimited([HEADER, *ROWS], ";"),
    "quoted tabs": delimited([HEADER, *ROWS], "\t"),
    "bare tabs": "\n".join("\t".join(row) for row in [HEADER, *ROWS]),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Unicode text": delimited([HEADER, *ROWS], "\t").encode("utf-16"),
    "gzipped UTF-16": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
    "old Mac line ends": CLEAN.replace("\r\n", "\r"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "title and gaps": "Search report, March\n\n" + CLEAN.replace("\r\n", "\r\n,,,\r\n\r\n"),
    "joined exports": delimited([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "synonyms": delimited([[" Search Term", "FILENAME", "Is_Clicked", "Rank"], *ROWS]),
    "words, from 0": delimited([HEADER, *([q.upper(), i, ["No", "TRUE"][int(c)], int(p) - 1] for q, i, c, p in ROWS)]),
    "json lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1),
    "xlsx": workbook([HEADER, *ROWS]),
    "parquet": parquet([HEADER, *ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(file, form):
    rows = read_logs([file(SAVED[form])], NAMES).rows
    assert rows.select("query", "picture", "clicked", "position").rows() == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("words,image\ndog,007", r"no `query` column \(its columns are words, image\)"),
        ("", "it is empty"),
        ("query,image\ndog,x.jpg", r"it has 'x.jpg', the index has '007.jpg'"),
        ("query,image,clicked\ndog,007,1\ndog,007,maybe", "line 3: `clicked` is 'maybe'"),
        ("query,image,position\ndog,007,-2", "line 2: `position`"),
        ("query,image\ndog,007\nred, big dog,007", "line 3: 3 cells under 2 columns"),
        ('query,image\n"dog,007\ncat,007', "line 2"),
        ("query,image,Query\na,007,b", "two columns named `query`"),
        ('{"query": "a", "image": "007"}\n{"query": ', "line 2: this is not valid JSON"),
        ('// Monday\n{"query": "a", "image": "007"}', "line 1: this is not valid JSON"),
        ('{"a": ' * 5000 + "1" + "}" * 5000, "line 1"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (CLEAN.encode() + b"a,007,1,1\n" * 20_000 + b"caf\xe9,007,1,1", "save it as UTF-8"),
        ("query,image\n" + "," * 20_000, "line 2: there are over 16,384 columns"),
        (b"PAR1 nothing", "damaged Parquet"),
        (b"PK\x03\x04 nothing", "not a workbook"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_log_is_refused_with_its_place(file, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_logs([file(content)], NAMES)
    assert "table.csv" in str(refusal.value)


def test_unknown_pictures_are_counted(file):
    log = read_logs([file("query,image\ndog,007\ndog,gone.jpg\ndog,a.jpg\n,007")], NAMES)
    assert (len(log.rows), log.unknown) == (1, 2)


def test_the_ways_to_name_a_picture():
    names = [
        "dogs/a.jpg",
        r"C:\photos\cats\a.jpg",
        "./cats/B.PNG",
        "b",
        "sku-1",
        "https://x.example/i/007.jpg",
        "a.jpg",
        "7",
    ]
    assert NAMES.rows(names) == [3, 1, 2, 2, 3, 0, None, None]


def test_a_name_that_is_a_stem_and_an_id_follows_the_rest_of_its_table():
    names = Names(["1.jpg", "5.jpg", "6.jpg"], [("3", 0), ("1", 1), ("2", 2)])
    assert names.rows(["1", "2", "3"]) == [1, 2, 0]
    assert names.rows(["1", "5", "6"]) == [0, 1, 2]


@given(
    st.lists(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_title_survives_a_spreadsheet(tmp_path_factory, titles, separator):
    path = tmp_path_factory.getbasetemp() / "titles.csv"
    path.write_text(delimited([["image", "title"], *(["007.jpg", title] for title in titles)], separator), "utf-8")
    assert read_titles(path, NAMES)[0]["text"].to_list() == pl.Series(titles).str.normalize("NFC").to_list()


def test_coco_and_hugging_face_titles(file):
    coco = {"images": [{"id": 9, "file_name": "b.png"}], "annotations": [{"id": 1, "image_id": 9, "caption": "a cat"}]}
    for content in (json.dumps(coco), json.dumps(coco, indent=2), "file_name,text\ncats/b.png,a cat"):
        assert read_titles(file(content), NAMES)[0].rows() == [(2, "a cat", None)]


def test_a_catalogue_keeps_every_cell_as_written(file):
    rows = read_feed(file("ID,Image,Title,Price,Size\n001,007.jpg,Hat,9.50,S\n002,007.jpg,Hat,9.50,\n")).rows
    assert [row.title for row in rows] == ["Hat", "Hat"]
    assert [row.fields for row in rows] == [
        {"id": "001", "price": "9.50", "size": "S"},
        {"id": "002", "price": "9.50"},
    ]


def test_a_catalogue_without_rows_is_refused_rather_than_wiping_the_titles(file):
    with pytest.raises(InputError, match="no rows"):
        read_feed(file("image,title\n"))


def test_empty_cells_as_databases_write_them(file):
    rows = read_logs([file("query,image,position,clicked\ndog\0,007,NA,NULL\n\0,007,1,1")], NAMES).rows
    assert rows.select("query", "position", "clicked").rows() == [("dog", None, False)]


def test_judgments_keep_their_queries_apart(file):
    judged = read_judged([file("query;image;relevance\nb;007;1,5\na;b;0\nb;gone;2\n")], NAMES, None, None)
    assert [(q.id, q.text, q.grades) for q in judged] == [
        ("1", "b", {"007.jpg": 1.5, "gone": 2}),
        ("2", "a", {"cats/b.png": 0}),
    ]


@pytest.mark.parametrize(
    "spelling",
    ["2026-09-13T02:00:00+02:00", "2026-09-13", "13.09.2026", "13/09/26", "9/13/2026 12:00 AM", "13 Sep 2026",
     "2026/09/13", "1789257600", "1789257600000", "1789257600000000", "46278", "46278,0", "2026:09:13 00:00:00",
     "20260913", "13/Sep/2026:02:00:00 +0200"],
)  # fmt: skip
def test_times(tmp_path, spelling):
    assert read_times(tmp_path, pl.Series([spelling, None])).to_list() == [moment_of("2026-09-13"), None]


def test_an_ambiguous_date_matters_only_when_dates_do(file):
    path = file("query,image,time\ndog,007,01/02/2026")
    assert len(read_logs([path], NAMES).rows) == 1
    with pytest.raises(InputError, match="either way round"):
        read_logs([path], NAMES, since=moment_of("2026-01-15"))


def test_three_public_layouts_hold_the_same_clicks(data):
    names = Names(sorted(path.name for path in (data / "fashion/catalog").iterdir()))
    layouts = [["plain.csv"], ["conversions.tsv"], ["ubi-events.jsonl", "ubi-queries.jsonl"]]
    logs = [read_logs([data / "logs" / name for name in files], names).rows for files in layouts]
    clicks = [sorted(rows.filter("clicked").select("query", "picture", "user", "time").rows()) for rows in logs]
    assert len(clicks[0]) == 73
    assert clicks[0] == clicks[1] == clicks[2]
    assert logs[0].equals(logs[2])


def test_other_names_for_columns_can_be_given_and_a_wrong_one_is_refused(run, file, index, tmp_path):
    log = file("Suchbegriff;Bild;name;Gewählt\nrot;000;x;1\nblau;072;x;0\n")
    command = ["triplets", "--log", log, "--out", tmp_path / "t.csv", "--index", index.folder.path, "--json"]
    named = ["--column", "query=suchbegriff", "--column", "image=Bild", "--column"]
    assert "--column query=NAME" in run(*command)[2]
    assert run(*command, *named, "clicked=Gewählt")[1]["clicks"] == 1
    assert "'Gewahlt'" in run(*command, *named, "clicked=Gewahlt")[2]
    catalog = file("Bild,title,Titel\n000,internal,Roter Ball\n", "catalog.csv")
    index.update(catalog=catalog, columns={"image": "Bild", "title": "Titel"}, force=True)
    assert index.update().generation == 2  # they are remembered
    (hit,) = index.search("a", where={"own title": "internal"})
    assert (hit.id, hit.title) == ("000.png", "Roter Ball")


def test_impressions_in_a_log_of_events_are_not_clicks(file):
    log = file("query,image,Event Type\ndog,007,impression\ndog,b,Click\ndog,007,view\ndog,b,add to cart")
    assert read_logs([log], NAMES).rows["clicked"].to_list() == [False, True, False, True]


@given(
    st.datetimes(datetime(2002, 1, 1), datetime(2099, 1, 1), timezones=st.none() | st.timezones()),
    st.sampled_from("T "),
)
def test_the_quick_way_with_times_agrees_with_the_general_one(moment, between):
    whole = int(seconds(moment.isoformat()))
    texts = [moment.isoformat(between), moment.strftime("%Y-%m-%dT%H:%M:%SZ"), str(whole), f"{whole}123"]
    quick = pl.select(quick_times(pl.lit(pl.Series(texts)))).to_series().to_list()
    assert quick == pytest.approx(list(map(seconds, texts)), abs=1e-3)


def forms(rows):
    """One table, as five programs would save it."""
    shouted = [[f" {name.upper()} " for name in rows[0]], *rows[1:]]
    return [
        delimited(rows),
        "\ufeffExport\n\n" + delimited(shouted, ";") + ";;\n",
        gzip.compress(delimited([row[::-1] for row in rows], "\t").encode()),
        "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]),
        workbook(rows),
    ]


def test_catalogues_titles_and_judgments_read_the_same_however_they_were_saved(file):
    rows = [["image", "title", "size"], ["007", 'Café, 12" tall', "5"], ["cats\\a.jpg", "NA", "08"]]
    for content in forms(rows):
        found = [(NAMES.rows(row.own), row.title, row.fields) for row in read_feed(file(content)).rows]
        assert found == [([0], rows[1][1], {"size": "5"}), ([1], "NA", {"size": "08"})]
        assert read_titles(file(content), NAMES)[0]["text"].to_list() == [rows[1][1], "NA"]
    for content in forms([["query", "image", "relevance"], ["a, b", "007", "2"], ["a, b", "b", "0"]]):
        (judged,) = read_judged([file(content)], NAMES, None, None)
        assert (judged.text, judged.grades) == ("a, b", {"007.jpg": 2, "cats/b.png": 0})


def test_a_hugging_face_catalogue_with_excels_dates(shop, tiny, tmp_path):
    for name, picture in (("1.png", "000"), ("train/1.png", "001"), ("train/2.png", "072")):
        (tmp_path / "set" / name).parent.mkdir(exist_ok=True)
        shutil.copy(shop.pictures / f"{picture}.png", tmp_path / "set" / name)
    catalog = tmp_path / "set/train/metadata.csv"
    catalog.write_bytes("file_name;text;Date Added\n1.png;Café;46278\n2.png;Thé;46001\n".encode("cp1252"))
    index = Index.build(tmp_path / "set", tmp_path / "index", catalog=catalog, model=tiny)
    (hit,) = index.search("a", where={"date added>": "2026-09-01"})
    assert (hit.id, hit.title) == ("train/1.png", "Café")
