import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.terms.languages import fill_languages
from retrieval.terms.words import terms


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("A man is RIDING on the motorbikes", "en", "man ride motorbik"),
        ("Men's T-Shirts, KX-240", "en", "men tshirt kx240"),
        ("two old men by the fire on top", "en", "two old men fire top"),
        ("Zwei Hunde auf der Straße", "de", "zwei hund strass"),
        ("l'homme et les chevaux", "fr", "homm cheval"),
        ("在雪地中奔跑的狗", "zh", "雪地 中 奔跑 狗"),
        ("海辺を走っている白い犬と猫", "ja", "海辺 走る 白い 犬 猫"),
        ("赤いボールとサッカー", "en", "赤 い ボール と サッカー"),
        ("मसालों की दुकान", "hi", "मसालों की दुकान"),
        ("ｄｏｇ 🐕", "en", "dog 🐕"),
        ("of the", "en", ""),
    ],
)
def test_terms(text, language, expected):
    assert " ".join(terms(text, language)) == expected


@given(st.text(), st.sampled_from(["en", "de", "zh", "ja", "ar", "ru", "xx"]))
def test_any_text_has_distinct_terms_whatever_its_spacing(text, language):
    found = terms(text, language)
    assert len(set(found)) == len(found)
    assert terms(f"  {text}\t", language) == found


def test_short_queries_take_the_language_of_their_log():
    english = ["puma sandals", "blue tee", "fabindia pink kurtas", "black shoes for men", "a red dress with flowers"]
    german = ["rotes Kleid", "schwarze Schuhe für Herren", "Jacke", "weiße Hemden mit kurzen Ärmeln", "grüne Mütze"]
    assert set(fill_languages(english, [None] * 5)) == {"en"}
    assert set(fill_languages(german, [None] * 5)) == {"de"}


def test_mixed_languages_are_told_apart_and_labels_are_kept():
    texts = [
        "Two dogs are running through the snow behind the house",
        "Zwei Hunde rennen hinter dem Haus durch den tiefen Schnee",
        "两只狗在房子后面的雪地里奔跑",
        "gift",
        "chat",
    ]
    assert fill_languages(texts, [None, None, None, "DE-at", "French"]) == ["en", "de", "zh", "de", "fr"]
