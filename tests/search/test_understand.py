import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.search.requests import SearchRequest
from retrieval.search.understand.spelling import Vocabulary
from tests.shop import TITLES, items


def understood(index, text, public=None):
    query = index.searcher().understand(SearchRequest(text, public=public))
    return query.text.lower(), [*map(str, query.where), *(f"-{phrase}" for phrase in query.without)]


@pytest.mark.parametrize(
    ("typed", "text", "taken"),
    [
        ("wranglr jeans", "wrangler jeans", ""),
        ("hodie for men", "hoodie for men", ""),
        ("hoddie for wemen", "hoodie for women", ""),
        ("blak shirt", "black shirt", ""),
        ("whitet-shirt", "white t-shirt", ""),
        ("t - shirt", "t-shirt", ""),
        ("balck sandlas", "black sandals", ""),
        ("men's shrit", "men's shirt", ""),
        ("t shirt", "t-shirt", ""),
        ("white t shrit", "white t-shirt", ""),
        ("tee shirts", "t-shirts", ""),
        ("peterengland", "peter england", ""),
        ("back pack", "backpack", ""),
        ("sportshoes", "sport shoes", ""),
        ("shoes not black", "shoes", "-black"),
        ("not black shoes", "shoes", "-black"),
        ("t-shirt, but not navy blue", "t-shirt", "-navy blue"),
        ("shirts that aren't white or black", "shirts", "-white|-black"),
        ("shirt in any colour but white", "shirt", "-white"),
        ("non-black jeans", "jeans", "-black"),
        ("jeans -wrangler -blue", "jeans", "-wrangler|-blue"),
        ("shirt except peter england for men", "shirt for men", "-peter england"),
        ("shirt without long sleeves", "shirt", "-long sleeves"),
        ("shoes excluding pmua", "shoes", "-puma"),
        ("top not only", "top", "-only"),
        ("Schuhe nicht schwarz", "schuhe", "-schwarz"),
        ("Hemd ohne Streifen", "hemd", "-streifen"),
        ("chaussures sauf Nike", "chaussures", "-nike"),
        ("chemise pas en noir", "chemise", "-noir"),
        ("camisa sin rayas", "camisa", "-rayas"),
        ("zapatos que no sean negros", "zapatos", "-negros"),
        ("scarpe non nere", "scarpe", "-nere"),
        ("camicia senza righe", "camicia", "-righe"),
        ("hoodie under $30", "hoodie", "price<30"),
        ("hoodie for less than 1,200 dollars", "hoodie", "price<1200"),
        ("Pullover bis 49,90 €", "pullover", "price<=49.90"),
        ("hoodie between 20 and 50", "hoodie", "price>=20|price<=50"),
        ("hoodie $20-$50", "hoodie", "price>=20|price<=50"),
        ("hoodie not more than 40", "hoodie", "price<=40"),
        ("hoodie size M over £10", "hoodie", "price>10|size=M"),
        ("hoodie in extra large", "hoodie", "size=XL"),
        ("xl hoodie", "hoodie", "size=XL"),
        ("extra large hoodie", "hoodie", "size=XL"),
        ("hoodie around $50", "hoodie", "price>=40|price<=60"),
        ("i am looking for a coat please", "coat", ""),
        ("buy cheap jeans online", "jeans", ""),
    ],
)
def test_what_is_understood(boutique, typed, text, taken):
    assert understood(boutique, typed) == (text, taken.split("|") if taken else [])


@pytest.mark.parametrize(
    "typed",
    [
        *("sofa", "black boat", "shorts", "KX-240b", "chemise marron", "Sandalen für Damen", "bläck", "犬の帽子"),
        *("Chanel No. 5", "no 5 perfume", "non-stick pan", "non-slip socks", "no-show socks", "no show socks"),
        *(
            "Sin City",
            "air max 90",
            "toys under 5 years",
            "bag up to 15 inch",
            "medium roast",
            "men's",
            "vitamin s pills",
        ),
        *("new balance trainers", "a man without a hat who sits on a bench in the park", "t-shirt - white"),
    ],
)
def test_what_is_left_as_it_was_typed(boutique, typed):
    assert understood(boutique, typed) == (typed.lower(), [])


def test_only_public_fields_become_filters_and_literal_changes_nothing(boutique):
    assert understood(boutique, "hoodie size M under $30", frozenset(["size"])) == ("hoodie under $30", ["size=M"])
    assert vars(boutique.answer("hodie not red under $9", literal=True).understood) == {
        "text": "hodie not red under $9", "where": [], "without": []
    }  # fmt: skip


def test_the_logs_words_are_corrected_to(boutique):
    vocabulary = Vocabulary(boutique.searcher().catalog, {"white sneakers": 40, "jeggins": 9})
    assert vocabulary.corrected("snekaers jeggins") == "sneakers jeggins"


PIECES = 'not no non- - " , under $ 30 size M in or but sin t shirt black 1.299,5 İ ﬁ ½ ™ ( buy w between and'


@given(st.lists(st.sampled_from([*PIECES.split(), " ", " ", " "]), max_size=12).map("".join) | st.text(max_size=30))
def test_any_text_is_answered(boutique, text):
    answer = boutique.answer(text, 100)
    assert answer.total == sum(hit.match for hit in answer.hits)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        *(
            (query, f"T{TITLES.index(title)}")
            for title in TITLES[18:19]
            for query in ("hermes", "SHN-3017D", "shn3017")
        ),
        *(("zentrix", "T19"), ("NB6027", "T19"), ("c++", "T20"), ("only", "T16"), ("the who", "G1"), ("merino", "C1")),
        *(("izmir", "tr"), ("ışıklı", "tr"), ("isikli", "tr"), ("สีน้ำเงิน", "th"), ("운동화", "ko")),
        *(("h1-xl-green", "H1"), ("H1-XL", "H1"), ("g1", "G1"), ("gift card", "G1")),
    ],
)
def test_what_comes_first(boutique, query, first):
    assert (boutique.search(query)[0].item, boutique.search(query)[0].match) == (first, True)


@pytest.mark.parametrize("query", ["t-shirt not black", "T-Shirt nicht schwarz", "t-shirt -nike"])
def test_what_is_not_wanted_is_no_hit(boutique, query):
    found = items(boutique.search(query, 100))
    assert "T4" not in found and {"T5", "T6"} <= set(found)


def test_an_unwanted_option_rules_out_its_variants_and_not_the_item(boutique):
    (hit, *_) = boutique.search("hoodie not red or blue")
    assert (hit.item, hit.fields["color"]) == ("H1", "Green")
    assert "H1" not in items(boutique.search("hoodie not red or blue", where={"color": "red"}))


def test_completions_come_from_what_is_public_and_there(own_boutique):
    searcher, public = own_boutique.searcher(), frozenset(["color"])
    assert set(searcher.suggest("Puma s", public=public)[:2]) == {"puma sports", "puma shoes"}
    assert searcher.suggest("herm")[0] == "hermès" and searcher.suggest("gre", public=public)[0] == "green"
    assert searcher.suggest("meri") and not searcher.suggest("meri", public=public) and not searcher.suggest("secr")
    own_boutique.remove("T18")
    assert own_boutique.suggest("herm") == []


def test_a_typed_size_finds_the_shops_own_spelling_of_it(own_boutique):
    for size in ("EU 42", "UK 8", "8 US", "34B", "32x34", "XX-Large", "3XL", "Extra Small"):
        own_boutique.put_item(size, [{"title": "Boots", "size": size}])
    meant = {"42": "EU 42", "eu42": "EU 42", "uk 8": "UK 8", "US 8": "8 US", "8": "8 US|UK 8", "34b": "34B"}
    for typed, sizes in (meant | {"32x34": "32x34", "xxxl": "3XL", "xxl": "XX-Large", "xs": "Extra Small"}).items():
        assert sorted(items(own_boutique.search(f"boots size {typed}"))) == sizes.split("|")
