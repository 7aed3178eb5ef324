"""What single cells hold: names of pictures, HTML, lists."""

import ast
import html
import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from retrieval.catalog.folders import READ

URL = re.compile(r"https?://([^/?#]*)", re.IGNORECASE)
_PICTURE = rf"(?:{READ.pattern})(?:\?[^\s,;|]*)?"
_ENDS_AS_PICTURE = re.compile(rf"{_PICTURE}\Z", re.IGNORECASE)
_AFTER_PICTURE = re.compile(rf"({_PICTURE}) *[,;|\r\n][\s,;|]*", re.IGNORECASE)
_BEFORE_URL = re.compile(r"(?<![\s,;|])[\s,;|]+(?=https?://)", re.IGNORECASE)
_MAY_BE_LIST = re.compile(r"[,;|\n\[]| http")

_INLINE = "a|abbr|b|big|code|em|font|i|mark|s|small|span|strike|strong|sub|sup|u"
_BLOCK = "article|blockquote|br|center|d[dlt]|div|figure|h[1-6r]|iframe|img|li|meta|[ou]l|p|script|section|style|t[dhr]"
_HTML = re.compile(rf"</[a-z]\w*>|<(?:{_BLOCK})(?:\s[^<>]*)?/?>|<!--|&(?:\w{{2,8}}|#\w{{2,7}});", re.IGNORECASE)
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_INLINE_TAG = re.compile(rf"</?(?:{_INLINE})(?:\s[^<>]*)?>", re.IGNORECASE)
_TAG = re.compile(r"<[/!?]?[a-zA-Z][^<>]*>")
_SPACES = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def picture_names(cell: str | None) -> tuple[str, ...]:
    """A cell is a list only if each part looks like a picture's name: `red, blue.jpg` is one file."""
    if not cell:
        return ()
    if not _MAY_BE_LIST.search(cell):
        return (cell,)
    if cell.startswith("[") and cell.endswith("]") and (listed := _array(cell)) is not None:
        return distinct(listed)
    names: list[str] = []
    for piece in _BEFORE_URL.split(cell):
        parts = _AFTER_PICTURE.sub("\\1\0", piece).rstrip("\0").split("\0")
        names += parts if _ENDS_AS_PICTURE.search(parts[-1]) else [piece]
    return distinct(names)


@lru_cache(1024)  # variants repeat their item's description
def without_html(text: str) -> str:
    """The text that a browser would show. Text that is not HTML, such as `fits <M> and <3 kg`, stays as it is."""
    if ("<" not in text and "&" not in text) or not _HTML.search(text):
        return text
    return " ".join(html.unescape(_TAG.sub(" ", _INLINE_TAG.sub("", _UNSEEN.sub(" ", text)))).split())


def one_line(text: str | None) -> str | None:
    """One spelling for titles that differ only in spacing, control characters or Unicode form."""
    return _SPACES.sub(" ", unicodedata.normalize("NFC", text)).strip() or None if text else None


def list_cell(values: Iterable[str]) -> str:
    """A JSON array, or the value itself if there is one and it cannot be taken for a list."""
    kept = distinct(values)
    return json.dumps(kept, ensure_ascii=False) if len(kept) > 1 or "," in "".join(kept) else "".join(kept)


def distinct(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, values))))


def _array(cell: str) -> list[str] | None:
    for parse in (json.loads, ast.literal_eval):  # pandas writes a list as Python does
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            values = [
                value.get("url") or value.get("src") if isinstance(value, dict) else value for value in parse(cell)
            ]
            return [str(value) for value in values if value is not None]
    return None
