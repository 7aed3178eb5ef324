"""Items to suggest keywords for or to learn them from, and vocabularies."""

import ast
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.files.tables import LINE, Layout, read_table, refuse, tidy
from retrieval.terms.languages import fill_languages, language_code

_LABELLED = Layout("a file of keyword items", ("title", "keywords"), ("language", "text", "creator", "id"))
_UNLABELLED = Layout("a file of items", ("title",), ("keywords", "language", "text", "creator", "id"))
_VOCABULARY = Layout("a vocabulary", ("keyword",), ("language",))
_SEPARATORS = ("\n", "|", ";", "；", "、", "，", ",")  # of two that are as common, the earlier wins


@dataclass(frozen=True)
class Item:
    title: str
    text: str = ""
    language: str | None = None
    keywords: Sequence[str] = ()
    creator: str | None = None
    id: str | None = None

    @property
    def words(self) -> str:
        return ". ".join(filter(None, (self.title.strip(), self.text.strip())))


def keyword_key(keyword: str) -> str:
    """Keywords that differ only in case, spacing or Unicode form are one."""
    return " ".join(unicodedata.normalize("NFKC", keyword).casefold().split())


def read_items(path: Path, labelled: bool) -> list[Item]:
    """Labelled items all get a language; those without words are left for the caller to count."""
    table = read_table(path, _LABELLED if labelled else _UNLABELLED).with_columns(tidy("title"), tidy("text"))
    if table.is_empty():
        raise InputError(f"{path} has no items; add a row for each, with its title.")
    if not labelled:
        refuse(path, table.filter(pl.col("title").is_null() & pl.col("text").is_null()), "title", "fill it in")
    table = table.with_columns(pl.col("title", "text").fill_null(""))
    keywords = _split(path, table) if labelled else [[]] * len(table)
    languages: Sequence[str | None] = [label and language_code(label) for label in table["language"]]
    if labelled:
        samples = [
            " ".join([*words, *own]) for *words, own in zip(table["title"], table["text"], keywords, strict=True)
        ]
        languages = fill_languages(samples, languages)
    columns = (table["title"], table["text"], languages, keywords, table["creator"], table["id"])
    return [Item(*row) for row in zip(*columns, strict=True)]


def read_vocabulary(path: Path) -> dict[str, list[str]]:
    """The keywords by language, each in its first spelling."""
    table = read_table(path, _VOCABULARY).with_columns(tidy("keyword")).drop_nulls("keyword")
    if table.is_empty():
        raise InputError(f"The vocabulary {path} is empty; add a row for each keyword, with its language.")
    keywords, found = table["keyword"].to_list(), dict[str, dict[str, str]]()
    for keyword, language in zip(keywords, fill_languages(keywords, table["language"].to_list()), strict=True):
        found.setdefault(language, {}).setdefault(keyword_key(keyword), keyword)
    return {language: list(spellings.values()) for language, spellings in found.items()}


def _split(path: Path, table: pl.DataFrame) -> list[list[str]]:
    """Each cell is a list, as JSON or Python writes it, or is cut at the separator that most cells have."""
    cells = table["keywords"].fill_null("")
    plain = cells.filter(~cells.str.contains(r"(?s)^\[.*\]$"))
    counts = {separator: plain.str.contains(separator, literal=True).sum() for separator in _SEPARATORS}
    main = max(counts, key=counts.__getitem__)
    # A comma may be part of a keyword where something else separates; the others never are.
    cutting = "|".join(re.escape(separator) for separator in _SEPARATORS if separator != "," or main == ",")

    def split(cell: str, line: int) -> list[str]:
        if not (cell.startswith("[") and cell.endswith("]")):
            return re.split(cutting, cell)
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if all(isinstance(word, str | int | float | None) for word in parse(cell)):
                    return [str(word).encode(errors="replace").decode() for word in parse(cell) if word is not None]
        raise InputError(f"{path}, line {line}: `keywords` is not a list of texts; write it as dog, beach, summer.")

    return [
        [word for part in split(cell, line) if (word := " ".join(part.split()))]
        for cell, line in zip(cells, table[LINE], strict=True)
    ]
