"""Rules as the owner writes them: checked, and in a table."""

import math
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.files.amounts import POINT, amount
from retrieval.files.tables import LINE, Layout, read_table, tidy
from retrieval.files.writing import from_spreadsheets
from retrieval.index.generation import Generation
from retrieval.index.rules import ACTIONS, Rule
from retrieval.terms.folding import folded_words

_TABLE = Layout("a table of rules", ("action",), ("query", "item", "value", "image", "position", "synonym"))
_LAST_PIN = 50


def checked_rule(generation: Generation, query: str, action: str, item: str = "", value: str = "") -> Rule:
    """An item that the index lacks is refused, unless an existing rule names it: it may be out of stock for a while."""
    query, action = "" if query.strip() == "*" else " ".join(query.split()), action.strip().lower()
    if action not in ACTIONS:
        raise InputError(f"{action[:40]!r} is not an action; write one of {', '.join(ACTIONS)}.")
    if query and not folded_words(query):
        raise InputError(f"The query {query[:40]!r} has no words; leave it empty for a rule on every query.")
    if action in ("synonym", "nothing"):
        if not query or (action == "synonym" and not folded_words(value)):
            raise InputError(
                f"A `{action}` rule needs a query{', and its synonym as the value' * (action != 'nothing')}."
            )
        return Rule(query, action, value=value if action == "synonym" else "")
    number = amount(value, POINT) if value else 1
    if action == "pin" and not (number and number == math.floor(number) and 1 <= number <= _LAST_PIN):
        raise InputError(f"A pin's value is its position; write a whole number from 1 to {_LAST_PIN}.")
    if not (number and 0 < number <= 100):
        raise InputError(
            f"The value of a `{action}` is its strength; write a number above 0, up to 100, or leave it out."
        )
    value, catalog = f"{number:g}" if value and action != "hide" else "", generation.catalog
    if (row := catalog.find(item)) is None:
        (place,) = generation.names.rows([item])
        row = None if place is None else generation.table["row"][place]
    if row is not None:
        return Rule(query, action, catalog.item(row).id, value, catalog.item(row).identity)
    for earlier in generation.folder.rules.read():
        if item and earlier.item == item:
            return Rule(query, action, item, value, earlier.identity)
    raise InputError(f"The index has no item {item[:60]!r}; give the `item` of a hit.")


def read_rules(path: Path, generation: Generation) -> list[Rule]:
    table = read_table(path, _TABLE).select(
        tidy("query"), "action", pl.coalesce("item", "image"), pl.coalesce("value", "position", "synonym"), LINE
    )
    rules = []
    for *cells, line in from_spreadsheets(table).fill_null("").iter_rows():
        try:
            rules.append(checked_rule(generation, *cells))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return rules


def rules_table(rules: Sequence[Rule], generation: Generation) -> pl.DataFrame:
    """Items go by today's ids."""
    catalog = generation.catalog

    def item_of(rule: Rule) -> str | None:
        rows = catalog.rows_of(rule.identity, rule.item) if rule.identity else []
        return catalog.item(rows[0]).id if rows else rule.item or None

    rows = [(rule.query or None, rule.action, item_of(rule), rule.value or None) for rule in rules]
    return pl.DataFrame(rows, dict.fromkeys(("query", "action", "item", "value"), pl.String), orient="row")
