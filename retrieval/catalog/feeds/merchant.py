"""Google Merchant Center feeds: RSS, Atom or a table. Each entry is whole, and `item_group_id` joins variants."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from retrieval.catalog.cells import distinct, one_line, picture_names, without_html
from retrieval.catalog.feeds.exports import Record, categories, filled, in_stock, prices
from retrieval.catalog.feeds.rows import Feed, Row
from retrieval.errors import InputError
from retrieval.files.tables import plain_name

_OPTIONS = ("color", "size", "material", "pattern", "age_group", "gender")
_READ_OR_BOOKKEEPING = re.compile(
    r"id|itemgroupid|title|description|summary|.*link|availability.*|(sale)?price.*|producttype|googleproductcategory"
    r"|shipping.*|shipsfrom.*|tax.*|.*handlingtime|costofgoodssold|autopricing.*|.*destination|.*excludedcountry|ads.*"
    r"|adwords.*|identifierexists|expirationdate|promotionid|pause|status|guid|pubdate|updated|published"
)
_MONEY = re.compile(r"([A-Z]{3})?\s*(.*?)\s*([A-Z]{3})?", re.DOTALL)
_UNREADABLE = (OSError, EOFError, zlib.error)


def recognises(names: set[str]) -> bool:
    return {"id", "imagelink"} <= names and not names & {"image", "item"}


def read(records: Iterable[Record]) -> Feed:
    rows = [_row(record) for record in records if record["id"] and record["status"].lower() != "archived"]
    return Feed(rows, True, {}, tuple(name for name in _OPTIONS if any(name in row.fields for row in rows)))


def is_xml(path: Path) -> bool:
    with suppress(*_UNREADABLE), _open(path) as file:  # the reader of tables says what is wrong with such a file
        return bool(re.match(rb"[\xef\xbb\xbf\xff\xfe\s]*<(\?xml|rss|feed|!)", file.read(1024).replace(b"\0", b"")))
    return False


def xml_records(path: Path) -> Iterator[Record]:
    try:
        with _open(path) as file:
            for _, element in iterparse(file):
                if _local(element.tag) in ("item", "entry"):
                    yield _record(element)
                    element.clear()
    except (ParseError, ValueError, LookupError, *_UNREADABLE) as error:  # entities are refused with a ValueError
        raise InputError(f"{path} is cut short, or is not a product feed ({error}); export it again.") from None


def _row(record: Record) -> Row:
    regular, sale = (cast(re.Match[str], _MONEY.fullmatch(record[name])) for name in ("price", "saleprice"))
    fields = {name: value for column, value in record.items() if (name := _field(record.headers[column]))}
    fields |= prices(regular[2], sale[2], *record["salepriceeffectivedate"].split("/")[:2])
    fields |= {
        "id": record["id"],
        "currency": regular[1] or regular[3] or record["currency"],
        "description": without_html(record.first("description", "summary")),
        "category": categories(re.split(r"\n|,(?! )", record["producttype"] or _taxonomy(record))),
        "url": record["link"],
    }
    if availability := plain_name(record["availability"]):
        fields["in_stock"] = in_stock(availability in ("instock", "limitedavailability", "availablefororder"))
    pictures = distinct((record["imagelink"], *picture_names(record["additionalimagelink"])))
    title = one_line(without_html(record["title"]))
    return Row(record.first("itemgroupid", "id"), title, None, pictures, (), filled(fields))


def _taxonomy(record: Record) -> str:
    return "" if (category := record["googleproductcategory"]).isdecimal() else category


@lru_cache(1024)
def _field(header: str) -> str | None:
    return None if _READ_OR_BOOKKEEPING.fullmatch(plain_name(header)) else header.lower().replace(" ", "_")


def _record(entry: Element) -> Record:
    """A repeated element gives a line for each value. Google's own elements overrule those of RSS and Atom."""
    record = Record()
    record.headers = {}
    tags: dict[str, str] = {}
    for child in sorted(entry, key=lambda child: "base.google.com" not in child.tag):
        name = _local(child.tag)
        column = plain_name(name)
        if (text := (child.text or child.get("href", "")).strip()) and tags.setdefault(column, child.tag) == child.tag:
            record[column] = f"{record[column]}\n{text}".lstrip()
            record.headers[column] = name
    return record


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")
