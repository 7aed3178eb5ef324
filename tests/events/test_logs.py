import json

import numpy as np
import polars as pl
import pytest

from retrieval import InputError
from retrieval.catalog.names import Names
from retrieval.evaluation.judgments import read_judged
from retrieval.events.importers.actions import meaning
from retrieval.events.logs import SCHEMA, read_logs
from retrieval.files.tables import naming
from retrieval.files.times import moment_of

NAMES = Names([f"{letter}.jpg" for letter in "abcdefgh"])


def lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.fixture
def read(file):
    def rows(*contents, names=None, **options):
        with naming(names):
            paths = [file(content, f"log{number}") for number, content in enumerate(contents)]
            rows = read_logs(paths, NAMES, **options).rows
        assert rows.schema == SCHEMA
        return rows.with_columns(picture=pl.Series(list("abcdefgh")).gather(rows["picture"]))

    return rows


def results(rows, *more):
    return rows.select("query", "picture", "action", *more).rows()


@pytest.mark.parametrize("stamp", ["2026-03-01", "13/03/2026", "20260301", "46082", "2026-03-01 10:15"])
@pytest.mark.parametrize(
    ("order", "columns"), [(["search"], ["position"]), (["image", "position"], ["position"]), (["search"], [])]
)
def test_a_day_of_searches_is_not_one_search(read, stamp, order, columns):
    random = np.random.default_rng(0)
    log = pl.DataFrame(
        [
            (search, stamp, "dog", "abc"[picture], position, int(random.random() < 0.5 / (1 + 9 * picture)))
            for search in range(40)
            for position, picture in enumerate(random.permutation(3), 1)
        ],
        ["search", "date", "query", "image", "position", "clicked"],
        orient="row",
    ).sort(order, maintain_order=True)
    rows = read(log.select("date", "query", "image", "clicked", *columns).write_csv())
    assert rows["time"].count() == len(rows.unique(["search", "picture"])) == 120
    if columns and order == ["search"]:
        assert rows["search"].n_unique() == 40


def test_an_id_of_the_querys_text_is_no_search(read):
    rows = read("query_id,query,image,clicked\n" + "1,dog,a,1\n1,dog,b,0\n2,cat,b,0\n" * 20)
    assert rows["search"].count() == 0
    rows = read("query_id,query,image,impressions,clicks\n1,dog,a,90,9\n1,dog,a,70,7")
    assert rows.select("search", "impressions").rows() == [(None, 90), (None, 70)]


def test_the_column_of_items_can_be_named(read):
    assert results(read("id,query,Artikel\nb,dog,a", names={"item": "Artikel"})) == [("dog", "a", "click")]


def test_a_date_and_a_time_in_two_columns(read):
    rows = read("query,image,date,time\ndog,a,13/03/2026,2:30:05 PM\ndog,a,01/04/2026,12:10 am\ndog,a,02/04/2026,NULL")
    assert rows["time"].to_list() == list(map(moment_of, ["2026-03-13T14:30:05", "2026-04-01T00:10", "2026-04-02"]))


def test_a_row_of_totals_costs_no_times(read):
    assert read("date,query,image,clicks\n2026-03-01,dog,a,4\nTotal,,,4", since=0)["clicks"].to_list() == [4]


@pytest.mark.parametrize("time", ["10:15:00", "Monday", "7"])
def test_a_time_without_a_date_is_not_taken_for_today(read, time):
    with pytest.raises(InputError, match="cannot be read"):
        read(f"query,image,time\ndog,a,{time}", since=0)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ('query,image,Impressions,Clicks\ndog,a,"9,000",5000\ndog,b,9 000,0\ndog,c,0,0', [(5000, 9000), (0, 9000)]),
        ("query,image,views,clicks,avg position\ndog,a,90,50,1.7", [(50, 90)]),
        ("query,image,views,clicked\ndog,a,90,1", [(1, 1)]),
        ("query,image,clicks\ndog,a,5000\ndog,b,0", [(5000, 5000), (0, 1)]),
        ("query,image,count\ndog,a,7", [(7, 7)]),
        ("query,image,clicked\ndog,a,1.000\ndog,b,0.000", [(1, 1), (0, 1)]),
        ("query,image,event,event count\ndog,a,impression,70\ndog,a,click,7", [(0, 70), (7, 7)]),
        ("query,image,search,count\ndog,a,s1,240", [(1, 1)]),
    ],
)
def test_counts(read, log, expected):
    assert read(log).select("clicks", "impressions").rows() == expected


def test_columns_that_count_purchases(read):
    rows = read("query,image,clicked,add to cart,purchased,revenue\ndog,a,1,1,1,$9.50\ndog,b,1,1,0,\ndog,c,0,0,0,0")
    assert results(rows, "value") == [
        ("dog", "a", "purchase", 9.5),
        ("dog", "b", "cart", None),
        ("dog", "c", None, None),
    ]
    rows = read("query,image,impressions,clicks,orders\ndog,a,100,30,4")
    assert results(rows, "clicks", "impressions") == [("dog", "a", "purchase", 4, 4), ("dog", "a", "click", 26, 96)]


def test_eval_takes_no_stray_click_of_a_report_for_a_right_answer(file):
    log = file("query,image,impressions,clicks,filter\ndog,a,900,500,\ndog,b,900,1,\ndog,c,90,20,\ndog,d,9,9,red")
    assert [query.grades for query in read_judged([log], NAMES, None, None)] == [{"a.jpg": 1, "c.jpg": 1}]


def test_placeholders_are_nobody(read):
    nobody = ["NULL", "null", "guest", "Guest", "ANONYMOUS", "(not set)", "undefined", "\\N", "0", "-", ""]
    rows = read("query,image,user,search\n" + "".join(f"dog,a,{user},NULL\n" for user in [*nobody, "guest17"]))
    assert rows["user"].is_null().to_list() == [True] * len(nobody) + [False]
    assert rows["search"].count() == 0
    rows = read("query,image,user_id,client_id\ndog,a,guest,c1\ndog,a,,c1\ndog,a,guest,c2\ndog,a,u1,c2")
    assert rows["user"].rle_id().to_list() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("meant", "names"),
    {
        "shown": "impression, view, view_item_list, Product List Viewed, Hits Viewed, no_click, unclicked, search",
        "click": "CLICK, resultClicked, select_item, view_item, Product Viewed, ViewContent, add_to_wishlist, dblclick",
        "cart": "add_to_cart, addToCart, addtocart, Product Added, Add to bag clicked, begin_checkout",
        "purchase": "purchase, Order Completed, conversion, licensed",
        "download": "download, photo_downloaded",
        "undone": "refund, purchase_refund, deselect, unselect, remove_from_cart, Order Cancelled, download_failed",
        "other": "view_cart, filter_click, select_promotion, product_hover, sort_order",
        None: "angesehen, 7, border",
    }.items(),
)
def test_what_events_mean(meant, names):
    assert {name: meaning(name) for name in names.split(", ")} == dict.fromkeys(names.split(", "), meant)


def test_events_of_one_user_and_query_become_a_search(read, caplog):
    rows = read(
        "time,user,query,item,event,position,value\n"
        "2026-03-01T10:00:00,u,dog,a,impression,1,\n2026-03-01T10:00:00,u,dog,b,impression,2,\n"
        "2026-03-01T10:00:07,u,dog,b,click,,\n2026-03-01T10:00:08,u,dog,b,view_item,,\n"
        "2026-03-02T09:00:01,u,,b,purchase,,12\n2026-03-02T09:00:01,u,,c,purchase,,3\n"
        "2026-03-03T09:00:01,u,dog,c,refund,,\n2026-03-03T09:00:01,u,dog,d,wiggle,,\n2026-03-03T09:00:01,u,cat,,search,,"
    )
    assert results(rows, "position", "value", "clicks") == [
        ("dog", "a", None, 1, None, 0),
        ("dog", "b", "purchase", 2, 12, 1),
    ]
    assert rows["search"].n_unique() == 1 and "'wiggle'" in caplog.text


def test_a_refund_is_no_click_whatever_its_clicked_says(read):
    rows = read("query,image,clicked,action\ndog,a,1,refund\ndog,b,true,cart\ndog,c,false,\ndog,d,1,page")
    assert results(rows) == [("dog", "b", "cart"), ("dog", "c", None), ("dog", "d", "click")]


PAGES = "".join(f"dog,{picture},{at}\n" for _ in range(3) for at, picture in enumerate("abcde", 1))


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("query,image,was_opened\ndog,a,1\ndog,b,0", "--column clicked=was_opened"),
        ("query,image,Treffer\ndog,a,ja\ndog,b,nein", "--column clicked=Treffer"),
        ("query,image,ok\ndog,a,x\ndog,b,", "--column clicked=ok"),
        ("query,image,purchased\ndog,a,true\ndog,b,false", "--column clicked=purchased"),
        ("query,image,clicked_at\ndog,a,2026-01-01\ndog,b,NULL", "--column clicked=clicked_at"),
        ("query,image,Klicks\ndog,a,5000\ndog,b,1", "--column clicked=Klicks"),
        ("query,image,relevance\ndog,a,2\ndog,b,0", "--column clicked=relevance"),
        ("query,image,what\ndog,a,impression\ndog,b,click", "--column action=what"),
        ("query,image,impressions\ndog,a,90", "counts showings"),
        ("query,image,position\n" + PAGES, "whole pages"),
        ("query,image,event\ndog,a,gesehen\ndog,b,gewählt", "not understood: 'gesehen', 'gewählt'"),
        ("query,image,event\ndog,a,view\n,a,click", "No click of"),
        ("query;image;clicks\ndog;a;5.000\ndog;b;12", "line 2: `clicked` is '5.000'"),
        (lines({"query": '{"match": {"title": "dog"}}', "image": "a"}), "the engine's request"),
        (lines({"queryID": "q", "objectIDs": ["a"], "eventType": "click"}), "half of a log; give its queries"),
        (lines({"query_id": "q", "user_query": "dog"}), "half of a log; give its events"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_log_that_cannot_be_read_surely_is_refused(read, log, cause):
    with pytest.raises(InputError, match=cause):
        read(log)


def test_a_log_of_clicks_alone_is_read_as_one(read):
    log = "query,image,position,page,is_mobile,click_id,country\ndog,a,1,0,1,5,NO\ndog,b,2,1,0,6,DE\ndog,c,3,0,1,7,DE"
    assert read(log)["clicked"].all()
    assert read("query,image,member\ndog,a,1\ndog,b,0", names={"clicked": "none"})["clicked"].all()


def test_filters_and_sorts(read, caplog):
    log = "query,image,filters,filter_size,sort\ndog,a,,,relevance\ndog,a,red,,\ndog,a,[],M,\ndog,a,NULL,all,-price\n"
    assert read(log)["filtered"].to_list() == [False, True, True, True]
    nested = lines(
        {"query": "dog", "image": "a", "filters": {}}, {"query": "dog", "image": "a", "filters": {"s": ["M"]}}
    )
    assert read(nested)["filtered"].to_list() == [False, True]
    assert not read("query,image,sort_order\ndog,a,3")["filtered"].any()
    own = "query,image,Farbe\ndog,a,\ndog,a,rot"
    assert read(own, names={"filtered": "Farbe"})["filtered"].to_list() == [False, True]
    assert read("query,image,filter\ndog,a,live")["filtered"].all() and "--column filtered=none" in caplog.text
    assert not read("query,image,filter\ndog,a,live", names={"filtered": "none"})["filtered"].any()


def test_ubi_from_a_search_of_its_indexes(read):
    def answer(*records):
        return json.dumps({"took": 1, "hits": {"hits": [{"_id": "x", "_source": one} for one in records]}}, indent=1)

    def event(search, name, picture, ordinal):
        attributes = {"object": {"object_id": picture}, "position": {"ordinal": ordinal}}
        return {"query_id": search, "action_name": name, "event_attributes": attributes}

    queries = answer(
        {"query_id": "1", "query": "{}", "user_query": "Dog", "client_id": "c", "query_response_hit_ids": ["a", "b"]},
        {"query_id": "2", "query": "{}", "user_query": "cat", "query_attributes": {"filters": {"size": "M"}}},
    )
    events = answer(
        event("1", "click", "b", 1),
        event("1", "add_to_cart", "b", None),
        event("1", "product_hover", "a", 0),
        event("2", "click", "c", {"index": 0}),
        event("lost", "click", "d", 3),
    )
    rows = read(events, queries)
    assert results(rows, "position", "filtered") == [
        ("dog", "a", None, 1, False),
        ("dog", "b", "cart", 2, False),
        ("cat", "c", "click", 1, True),
    ]
    assert rows["user"].is_null().to_list() == [False, False, True]


def test_algolia_events_with_their_searches(read):
    def event(kind, pictures, **more):
        return {"eventType": kind, "eventName": "Product Viewed", "userToken": "u", "objectIDs": pictures} | more

    batch = [
        event("view", ["a", "b", "c"], queryID="q", timestamp=1772359200000),
        event("click", ["c", "d"], positions=[3, 21], queryID="q", timestamp=1772359205000),
        event("conversion", ["b"], eventSubtype="addToCart", queryID="q", timestamp=1772359206000),
        event("conversion", ["d", "h"], eventSubtype="purchase", value=30, timestamp=1772369200000),
        event("conversion", ["a"], eventName="Order Refunded", queryID="q"),
        event("click", [], filters=["brand:x"]),
    ]
    assert results(read(json.dumps({"events": batch}), "queryID,query\nq,dog"), "position", "value") == [
        ("dog", "a", None, 1, None),
        ("dog", "b", "cart", 2, None),
        ("dog", "c", "click", 3, None),
        ("dog", "d", "purchase", 21, 15),
    ]


def test_ga4_as_bigquery_exports_it(read):
    def event(name, second, items, **parameters):
        return {
            "event_date": "20260301",
            "event_timestamp": str((1772359200 + second) * 10**6),
            "event_name": name,
            "event_params": [{"key": key, "value": {"string_value": text}} for key, text in parameters.items()],
            "user_id": None,
            "user_pseudo_id": "1.2",
            "items": [{"item_id": item, "item_list_index": at, "price": 4} for item, at in items],
        }

    page = "https://shop.example/search?q=red+dog"
    log = lines(
        event("view_search_results", 0, [], search_term="red dog"),
        event("view_item_list", 1, [("a", "1"), ("b", "2"), ("c", "3")], page_location=page),
        event("select_item", 5, [("b", "2")], search_term="red dog"),
        event("view_item", 9, [("c", "(not set)")], page_location="https://shop.example/c", page_referrer=page),
        event(
            "view_item", 20, [("d", "")], page_location="https://shop.example/d", page_referrer="https://g.example?q=x"
        ),
        event("purchase", 90, [("b", "")]),
    )
    rows = read(log)
    assert results(rows, "position") == [
        ("red dog", *row) for row in [("a", None, 1), ("b", "purchase", 2), ("c", "click", 3)]
    ]
    assert rows["search"].n_unique() == 1


def test_the_reported_logs(data):
    names = Names(["46449.jpg", "2118.jpg", "10720.jpg", "28518.jpg"])

    def reported(pattern, *columns, since=None):
        paths = sorted((data / "reported").glob(pattern))
        rows = read_logs(paths, names, since).rows
        assert {query.text for query in read_judged(paths, names, None, None)} == {"watch", "shorts"}
        return results(rows.with_columns(known=pl.col("user").is_not_null()), *columns)

    assert reported("algolia*", "position") == [
        ("watch", 1, None, 1),
        ("watch", 0, "click", 2),
        ("shorts", 2, "purchase", None),
    ]
    assert reported("shop-events.csv", "known") == [
        ("watch", 1, None, True),
        ("watch", 0, "click", True),
        ("shorts", 2, "click", False),
    ]
    assert reported("ubi-plugin-*", "position", "known") == [
        ("watch", 1, None, 1, True),
        ("watch", 0, "click", 2, True),
        ("shorts", 3, None, 1, True),
        ("shorts", 2, "click", 2, True),
    ]
    assert [row[3:] for row in reported("aggregated*", "clicks", "impressions")] == [(5000, 9000), (1, 9000), (12, 40)]
    assert reported("exif*", since=moment_of("2026-01-01")) == [("shorts", 2, "click")]
    (rated,) = read_judged([data / "reported/unrated-judgments.csv"], names, None, None)
    (topic,) = read_judged([data / "reported/qrels.txt"], names, data / "reported/topics.tsv", None)
    assert (rated.text, rated.grades, topic.text, topic.grades) == (
        "watch",
        {"46449.jpg": 3},
        "watch",
        {"46449.jpg": 1},
    )
