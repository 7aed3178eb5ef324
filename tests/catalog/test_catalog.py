"""Typed fields, filters and counts, on catalogues compiled in memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.facets import sorted_variants, value_counts
from retrieval.catalog.filters import conditions_of, passing_variants
from retrieval.catalog.items import Item, Picture, Variant
from retrieval.catalog.matching import match_text


def passing(catalog, *where):
    rows = np.flatnonzero(catalog.items_with(passing_variants(catalog, conditions_of(where))))
    return sorted(catalog.item(row).id for row in rows)


def column(name, *cells):
    return Catalog.of([Item(str(n), variants=(Variant({name: cell} if cell else {}),)) for n, cell in enumerate(cells)])


@pytest.mark.parametrize(
    ("cells", "where", "expected"),
    [
        (["gift, sale", "sale", "new", ""], "x=SALE", "01"),
        (['["a b", "c"]', "['c']", "d|c", "cc"], "x=c", "012"),
        (["gift, sale", "sale", "new", ""], "x!=sale", "23"),
        (["Smith, Jones & Co", "Acme"], "x=smith, jones & co", "0"),
        (["20.00", "20", "19.50", "$20"], "x=20", "013"),
        (["1,299.50", "299.50"], "x=299.5", "1"),
        (["007", "7"], "x=7", "1"),
        (["TRUE", "yes", "0"], "x=true", "01"),
        (["8, 9", "9, 10", "12"], "x>=10", "12"),
        (["2026-06-11 01:02:00", "2026-06-12 00:00:00", "2026-06-10 23:59:00"], "x<=2026-06-11", "02"),
        (["2026-06-11 01:02:00", "2026-06-12 00:00:00", "2026-06-10 23:59:00"], "x>2026-06-11", "1"),
        (["2026-06-11 01:02:00", "2026-06-12 00:00:00", "2026-06-10 23:59:00"], "x=2026-06-11", "0"),
        (["2026-06-11 01:02:00", "2026-06-11 03:00:00"], "x<=2026-06-11T02:00", "0"),
    ],
)
def test_what_a_filter_passes(cells, where, expected):
    assert passing(column("x", *cells), where) == list(expected)


def test_a_list_is_counted_by_its_values_and_a_name_with_a_comma_is_not():
    lists, names = column("x", "gift, sale", "Sale", "new"), column("x", "Smith, Jones & Co", "Acme", "acme")
    assert value_counts(lists, "x", np.ones(3, bool), 9) == [("sale", 2), ("gift", 1), ("new", 1)]
    assert value_counts(names, "x", np.ones(3, bool), 9) == [("Acme", 2), ("Smith, Jones & Co", 1)]


cells = st.fixed_dictionaries({}, optional={"size": st.sampled_from("SML"), "price": st.integers(1, 5).map(str)})
items = st.builds(
    Item,
    st.sampled_from("abcdef"),
    st.sampled_from([None, "red hat", "blue hat"]),
    st.just("en"),
    st.lists(st.builds(Variant, cells), min_size=1, max_size=3).map(tuple),
    st.sampled_from([(), (Picture("p.jpg", "ab" * 16),)]),
)
FIRST = Item("first", "red coat", "en", (Variant({"size": "S", "price": "9"}),))


@given(st.lists(items), st.lists(st.dictionaries(st.sampled_from("abcdef"), st.none() | items), max_size=3))
def test_a_changed_catalogue_answers_as_a_naive_loop_over_its_items(stored, rounds):
    now = {item.id: item for item in (FIRST, *stored)}
    catalog = Catalog.of(list(now.values()))
    for changes in rounds:
        changes = {item.id if item else name: item for name, item in changes.items()}
        catalog, now = catalog.changed(changes), {name: item for name, item in (now | changes).items() if item}
    assert {item.id: item for item in catalog} == now

    def having(test):
        return sorted(name for name, item in now.items() if any(test(v.fields) for v in item.variants))

    cheap_m = having(lambda own: own.get("size") == "M" and int(own.get("price", 9)) <= 2)
    assert passing(catalog, "size=m", "price<=2") == cheap_m
    assert passing(catalog, "size!=S") == having(lambda own: own.get("size") != "S")
    everything = passing_variants(catalog, [])
    counts = {size: len(found) for size in "SML" if (found := having(lambda own, size=size: own.get("size") == size))}
    assert dict(value_counts(catalog, "size", everything, 9)) == counts
    order = [
        catalog.item(row) for row in catalog.rows.variant_items[sorted_variants(catalog, "price", False, everything)]
    ]
    prices = [min(int(v.fields.get("price", 99)) for v in item.variants) for item in order]
    assert len(order) == len(now) and prices == sorted(prices)
    red = np.flatnonzero((match_text(catalog, "red").scores > 0) & catalog.alive)
    assert {catalog.item(row).id for row in red} == {name for name, item in now.items() if "red" in (item.title or "")}
