import csv
import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retrieval.catalog.cells import picture_names, without_html
from retrieval.catalog.feeds import Row, read_feed, rows_from
from retrieval.errors import InputError
from retrieval.files.tables import naming


@pytest.fixture
def feed(tmp_path):
    """Reads text, or records as a CSV file with every column that any of them has."""

    def read(*records):
        path = tmp_path / "catalog"
        with path.open("w", newline="") as file:
            if isinstance(records[0], str):
                file.write(records[0])
            else:
                writer = csv.DictWriter(file, list({name: None for record in records for name in record}))
                writer.writeheader()
                writer.writerows(records)
        return read_feed(path)

    return read


def test_four_exports_of_one_shop_agree(data):
    def variants(name):
        feed = read_feed(data / "luma" / name)
        assert feed.has_items and set(feed.options) == {"size", "color"}
        pictures = {name.split("/")[-1].split("?")[0] for row in feed.rows for name in row.own + row.gallery}
        assert pictures == set(re.findall(r"[\w-]+\.jpg", (data / "luma" / name).read_text()))
        assert not any("<p>" in row.fields["description"] or "&bull;" in row.fields["description"] for row in feed.rows)
        assert not any("cost" in name or "qty" in name for row in feed.rows for name in row.fields)
        return {
            row.fields["id"]: (
                row.item,
                row.title,
                float(row.fields["price"]),
                *(row.fields[name] for name in ("size", "color", "in_stock")),
                row.own[0].split("/")[-1].split("?")[0],
            )
            for row in feed.rows
        }

    first, *others = map(variants, ["magento.csv", "shopify.csv", "woocommerce.csv", "merchant.xml"])
    assert len(first) == 1847 and len({variant[0] for variant in first.values()}) == 147
    assert all(other == first for other in others)


def test_item_groups_rows_else_id_does_else_nothing(feed):
    both = feed(
        "Notes\nItem,ID,Name,Photo,Lang,Price,Description\nA,A-1, Red  hat ,a.jpg,en,5,<p>Warm &amp; soft</p>\n"
    )
    fields = {"description": "Warm & soft", "id": "A-1", "language": "en", "price": "5"}
    assert both.rows == [Row("A", "Red hat", "en", ("a.jpg",), (), fields)]
    assert both.columns == {"item": "Item", "id": "ID", "title": "Name", "image": "Photo", "language": "Lang"}
    assert feed("id,image\n7,\n").rows == [Row("7", None, None, (), (), {"id": "7"})]
    neither = feed("image,sku,description\na.jpg,7,private\n")
    assert not neither.has_items
    assert neither.rows == [Row(None, None, None, ("a.jpg",), (), {"description": "private", "sku": "7"})]


@pytest.mark.parametrize(
    "text, own",
    [
        ("id,title\n007,Hat\n", "007"),
        ("sku,title\n007,Hat\n", "007"),
        ("id,sku,title\n1,007,Hat\n", "007"),
        ("item,title\n007,Hat\n", "007"),
        ("id,image_url,title\n1,https://cdn.example/7,Hat\n", "https://cdn.example/7"),
    ],
)
def test_a_code_names_pictures_where_nothing_else_does_and_columns_can_be_given_back(feed, text, own):
    first = feed(text)
    assert first.rows[0].own == (own,)
    with naming(first.columns):
        assert feed(text) == first


def test_named_columns_overrule_the_usual_ones(feed):
    with naming({"item": "Modell", "id": "Nr", "title": "Text2", "image": "Nr"}):
        (row,) = feed("Modell,Nr,Text2,title,images\nA,1,Hut,Mr,x.jpg\n").rows
    assert row == Row("A", "Hut", None, ("1",), (), {"id": "1", "images": "x.jpg", "own title": "Mr"})


@pytest.mark.parametrize("text, cause", [("colour\nred\n", "no `image` column"), ("image\n", "no rows"), ("", "empty")])
def test_a_useless_catalogue_is_refused(feed, text, cause):
    with pytest.raises(InputError, match=cause):
        feed(text)


@pytest.mark.parametrize(
    "cell, names",
    [
        ("red, blue.jpg", ["red, blue.jpg"]),
        ("[draft] a.jpg", ["[draft] a.jpg"]),
        ("a.jpg, final", ["a.jpg, final"]),
        ("red, blue.JPG; b.png|c.webp,", ["red, blue.JPG", "b.png", "c.webp"]),
        ("a.jpg?v=1,b.jpg?v=2", ["a.jpg?v=1", "b.jpg?v=2"]),
        ('["a", "b, c.jpg", "a"]', ["a", "b, c.jpg"]),
        ("['a.jpg', 'b.jpg']", ["a.jpg", "b.jpg"]),
        ("[]", []),
        ("https://x/w_1,h_2/a, https://x/b.jpg?crop=1,2", ["https://x/w_1,h_2/a", "https://x/b.jpg?crop=1,2"]),
    ],
)
def test_lists_of_pictures(cell, names):
    assert list(picture_names(cell)) == names


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.from_regex(r"[a-z][a-z0-9 ,;é]{0,8}\.(jpg|PNG)", fullmatch=True), min_size=1, unique=True),
    st.sampled_from([",", ", ", "|", ";", "\n"]),
)
def test_any_list_of_file_names_comes_back(names, separator):
    assert list(picture_names(separator.join(names))) == names == list(picture_names(json.dumps(names)))


@pytest.mark.parametrize(
    "cell, text",
    [
        ("<p>Wa<b>rm</b></p><ul><li>one</li><li>two&nbsp;&eacute;</li></ul>", "Warm one two é"),
        ("<style>p {color: red}</style><!-- note -->soft<br>wool<script>x()</script>", "soft wool"),
        ("fits <M> and <3 kg, R&D", "fits <M> and <3 kg, R&D"),
    ],
)
def test_html_becomes_text_and_text_stays(cell, text):
    assert without_html(cell) == text


def test_json_rows_read_as_a_file_of_them_does(feed):
    records = [
        {"id": 1, "Title": "Hat", "image": ["a.jpg", "b.jpg"], "price": 5.0, "tags": ["x", "é"], "new": True},
        {"id": "2", "size": {"eu": 40}, "price": None, "description": "<p>Warm</p>"},
    ]
    assert rows_from(records, "A") == feed("\n".join(json.dumps(record | {"item": "A"}) for record in records)).rows
    assert rows_from([{"id": "2"}], "A")[0].own == ()
    with pytest.raises(InputError, match="names the item 'B'"):
        rows_from([{"item": "B"}], "A")


def test_shopify(feed):
    def variant(handle, value, sku, quantity, **more):
        cells = {"Option1 Value": value, "Variant SKU": sku, "Variant Inventory Qty": quantity, "Variant Price": "9.00"}
        return {"Handle": handle, "Variant Inventory Tracker": "shopify"} | cells | more

    head = {"Title": "Hat", "Option1 Name": "Colour", "Tags": "wool, warm", "Cost per item": "1", "Vendor": "Acme"}
    head |= {"Fabric (product.metafields.shopify.fabric)": "wool; silk"}
    read = feed(
        variant("hat", "Red", "'001", "0", **head, **{"Image Src": "b.jpg", "Image Position": "2"}),
        variant("hat", "Blue", "", "3", **{"Variant Image": "blue.jpg", "Image Src": "blue.jpg"}),
        {"Handle": "hat", "Image Src": "a.jpg", "Image Position": "1"},
        variant("mug", "Default Title", "M", "-1", Title="Mug", **{"Option1 Name": "Title", "Image Src": "m.jpg"})
        | {"Variant Inventory Policy": "continue"},
        variant("old", "S", "O-S", "1", Title="Old", Status="draft"),
        variant("old", "M", "O-M", "1"),
        variant("hidden", "S", "H", "1", Title="Hidden", Published="FALSE"),
    )
    shared = {"brand": "Acme", "tags": '["wool", "warm"]', "fabric": '["wool", "silk"]', "price": "9.00"}
    red, blue = {"id": "001", "colour": "Red", "in_stock": "false"}, {"id": "hat/Blue", "colour": "Blue"}
    assert read.rows == [
        Row("hat", "Hat", None, (), ("a.jpg", "b.jpg"), shared | red),
        Row("hat", "Hat", None, ("blue.jpg",), ("a.jpg", "b.jpg"), shared | blue | {"in_stock": "true"}),
        Row("mug", "Mug", None, ("m.jpg",), (), {"id": "M", "price": "9.00", "in_stock": "true"}),
    ]
    assert read.options == ("colour",)


def test_shopify_with_its_newer_headers(feed):
    text = "Title,URL handle,SKU,Option1 name,Option1 value,Price,Inventory quantity,Product image URL\n"
    (row,) = feed(text + "Hat,hat,H,Size,S,5,10,https://x/h.jpg\n").rows
    assert row == Row(
        "hat", "Hat", None, ("https://x/h.jpg",), (), {"id": "H", "price": "5", "in_stock": "true", "size": "S"}
    )


def test_magento(feed):
    def product(sku, **more):
        return {"sku": sku, "store_view_code": "", "product_type": "simple", "name": sku, "product_online": "1"} | more

    child = {"visibility": "Not Visible Individually", "price": "10", "special_price": "8", "is_in_stock": "1"}
    read = feed(
        product("T", store_view_code="de", name="Hemd"),
        product("T-S", **child, base_image="/s.jpg", special_price_to_date="1/31/20"),
        product("T-M", **child | {"is_in_stock": "0"}, base_image="no_selection"),
        product("T-L", **child, product_online="2.0"),
        product("orphan", **child),
        product(
            "T",
            product_type="configurable",
            base_image="/t.jpg",
            categories="Root/Men/Tops\\/Tees,Root/Hats, Caps",
            additional_attributes='has_options=1,material=Wool|Silk,manufacturer=Acme, Inc.,fit="a,b=c"',
            configurable_variations="sku=T-S,size=S|sku=T-M,size=M|sku=T-L,size=L",
        ),
        product("T", store_view_code="fr", name="Chemise"),
        product("mug", price="3", base_image="/m.jpg", additional_images="/m.jpg,/n.jpg"),
    )
    small, medium, mug = read.rows
    assert (small.item, small.title, small.own, small.gallery) == ("T", "T", ("/s.jpg",), ("/t.jpg",))
    assert [small.fields[name] for name in ("id", "size", "price", "in_stock")] == ["T-S", "S", "10", "true"]
    assert [medium.fields[name] for name in ("price", "regular_price", "in_stock")] == ["8", "10", "false"]
    assert json.loads(small.fields["category"]) == ["Men", "Tops/Tees", "Hats, Caps"]
    lists = [json.loads(small.fields[name]) for name in ("material", "brand", "fit")]
    assert lists == [["Wool", "Silk"], ["Acme, Inc."], ["a,b=c"]]
    assert medium.own == () and "has_options" not in small.fields
    assert mug == Row("mug", "mug", None, ("/m.jpg", "/n.jpg"), (), {"id": "mug", "price": "3"})


def test_woocommerce(feed):
    def product(number, kind, sizes="", **more):
        cells = {"ID": number, "Type": kind, "SKU": "", "Name": "Tee", "Published": "1", "Regular price": "10"}
        return cells | {"In stock?": "1", "Attribute 1 name": "Size", "Attribute 1 value(s)": sizes} | more

    small, any_size, mug = feed(
        product(13, "variation", "S", Parent="id:12", Images="s.jpg", **{"Sale price": "7"}),
        product(
            12, "variable", "S, 1\\,5", Images="a.jpg, s.jpg", Description="<p>a</p>\\n<p>b</p>", Categories="A > B"
        ),
        product(14, "variation, virtual", Parent="id:12", SKU="ANY", Published="1.0", **{"In stock?": "0.0"}),
        product(15, "variation", "M", Parent="id:12", Published="0"),
        product(16, "variable", "S", SKU="D", Published="'-1"),
        product(17, "variation", "S", Parent="D"),
        product(18, "simple", SKU="MUG", **{"Sale price": "7", "Date sale price starts": "2999-01-01 0:00:00"}),
        product(19, "simple", **{"Visibility in catalog": "hidden"}),
    ).rows
    fields = {"id": "13", "size": "S", "price": "7", "regular_price": "10", "in_stock": "true", "description": "a b"}
    assert small == Row("12", "Tee", None, ("s.jpg",), ("a.jpg",), fields | {"category": '["A", "B"]'})
    assert [any_size.fields[name] for name in ("id", "size", "in_stock")] == ["ANY", '["S", "1,5"]', "false"]
    assert (mug.item, mug.fields["price"]) == ("MUG", "10")


ENTRY = (
    "<g:id>1</g:id><g:item_group_id>A</g:item_group_id><title>Café hat</title><g:price>10.00 EUR</g:price>"
    "<g:sale_price>8.00 EUR</g:sale_price><g:availability>out of stock</g:availability><g:age_group>kids</g:age_group>"
    "<g:image_link>http://x/a</g:image_link><g:additional_image_link>http://x/b</g:additional_image_link>"
    "<g:additional_image_link>http://x/c</g:additional_image_link><g:shipping><g:price>1 EUR</g:price></g:shipping>"
)
GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f"<rss {GOOGLE}><channel><title>Shop</title><item>{ENTRY}<link>http://x/1</link></item></channel></rss>"
ATOM = f'<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE}><entry><id>tag:1</id>{ENTRY}<link href="http://x/1"/></entry></feed>'
TSV = (
    "id\titem group id\ttitle\tprice\tsale price\tavailability\tage group\timage link\tadditional image link\tlink\n"
    "1\tA\tCafé hat\t10.00 EUR\t8.00 EUR\tout_of_stock\tkids\thttp://x/a\thttp://x/b,http://x/c\thttp://x/1\n"
)


@pytest.mark.parametrize(
    "content",
    [
        RSS.encode(),
        gzip.compress(ATOM.encode()),
        TSV.encode(),
        f'<?xml version="1.0" encoding="ISO-8859-1"?>{RSS}'.encode("latin-1"),
        RSS.encode("utf-16"),
    ],
    ids=["rss", "atom", "tsv", "latin-1", "utf-16"],
)
def test_merchant(tmp_path, content):
    (tmp_path / "feed").write_bytes(content)
    fields = {"id": "1", "price": "8.00", "regular_price": "10.00", "currency": "EUR", "in_stock": "false"}
    fields |= {"age_group": "kids", "url": "http://x/1"}
    pictures = ("http://x/a", "http://x/b", "http://x/c")
    assert read_feed(tmp_path / "feed").rows == [Row("A", "Café hat", None, pictures, (), fields)]


@pytest.mark.parametrize("text", [RSS[:-20], '<!DOCTYPE rss [<!ENTITY a "b">]>' + RSS])
def test_xml_that_is_cut_short_or_has_entities_is_refused(feed, text):
    with pytest.raises(InputError, match="cut short, or is not a product feed"):
        feed(text)


def test_a_row_of_totals_is_no_item_and_a_column_can_be_declared_absent(feed):
    assert [row.item for row in feed("id,title,price\n1,Hat,5\nTotal,,5\n").rows] == ["1"]
    assert [row.item for row in feed("id,title,price\n1,Hat,5\nTotal,Oil,5\n").rows] == ["1", "Total"]
    with naming({"id": "none"}):
        assert feed("id,image\n1,a.jpg\n").rows == [Row(None, None, None, ("a.jpg",), (), {"id": "1"})]
