"""Prices and sizes in a query's text, as filters."""

import re
from collections.abc import Collection

from retrieval.catalog.filters import Condition
from retrieval.files.amounts import COMMA, POINT, amount
from retrieval.search.understand.spelling import Vocabulary
from retrieval.terms.folding import fold, folded_words

PRICE_FIELDS = ("price", "preis", "prix", "precio", "prezzo")
SIZE_FIELDS = ("size", "sizes", "größe", "groesse", "taille", "talla", "taglia")

_SIGN = r"[$€£¥₹]|rs\.? ?|usd ?|eur ?|chf ?"
_CURRENCY = r"[$€£¥₹]|(?:dollars?|d[oó]lares|dollari|bucks|euros?|pounds?|quid|rupees|francs|usd|eur|gbp|chf|inr|rs)\b"
_AMOUNT = rf"(?:{_SIGN})? ?(\d+(?:[.,]\d+)*)(?: ?(?:{_CURRENCY}))?"
_BEFORE = {
    "<=": r"up to|upto|max(?:imum|imal)?\.?|at most|(?:no|not) (?:more than|over|above)|within|budget(?: of)?|<="
    r"|bis(?: zu)?|h[öo]chstens|jusqu['’][àa]|hasta|m[áa]ximo|fino a|(?:al )?massimo",
    "<": r"under|below|less than|cheaper than|lower than|<|unter|weniger als|(?:[àa] )?moins de|menos de|por debajo de"
    r"|(?:a )?meno di|sotto(?: i| gli| ai)?",
    ">=": r"at least|min(?:imum)?\.?|from|starting at|>=|ab|mindestens|[àa] partir de|au moins|desde|almeno",
    ">": r"over|above|more than|>|[üu]ber|mehr als|plus de|m[áa]s de|pi[ùu] di|sopra(?: i| gli| ai)?|oltre",
}
_LEAD = r"(?<!\S)(?:(?:for|priced|price|costing|f[üu]r|pour|por|de) )?"
_END = r"(?=[\s,;.!?)]|$)"
_BOUNDS = {sign: re.compile(rf"{_LEAD}(?P<cue>{cue}) ?{_AMOUNT}{_END}", re.I) for sign, cue in _BEFORE.items()}
_BOUNDS_AFTER = {
    "<=": re.compile(rf"{_LEAD}{_AMOUNT} (?:or (?:less|under|below|cheaper)|and (?:under|below)|max){_END}", re.I),
    ">=": re.compile(rf"{_LEAD}{_AMOUNT} (?:or more|and (?:up|above|over)){_END}", re.I),
}
_RANGE = re.compile(
    rf"{_LEAD}(?:(?P<cue>between|zwischen|entre|tra|fra)|from|von|da)? ?(?<!\S){_AMOUNT}"
    rf" ?(?:-|–|to|bis|(?(cue)(?:and|und|et|y|e)|[aà])) ?{_AMOUNT}{_END}",
    re.I,
)
_ROUGHLY = re.compile(
    rf"{_LEAD}(?:around|about|approx(?:imately)?\.?|roughly|~|um(?: die)?|etwa|ca\.|circa|environ|autour de|unos"
    rf"|alrededor de|intorno ai?|sui) ?{_AMOUNT}{_END}",
    re.I,
)
_ROUGHNESS = 0.2  # either way
_HAS_CURRENCY = re.compile(rf"(?<![a-z])(?:{_CURRENCY}|rs(?=\d))", re.I)
_ONLY_WITH_CURRENCY = ("from", "ab", "desde", "within")
_UNIT = re.compile(
    r" (?:years?|yrs?|months?|jahren?|ans|a[ñn]os|anni|inch(?:es)?|in$|zoll|[cmk]?m|[mk]?g|[mc]?l|lit(?:er|re)s?"
    r"|lbs?|oz|[gtm]b|w|watts?|v|mah|ft|feet|pieces?|pcs|packs?|people|persons?|kids|degrees?|minutes?|hours?|days?|%)(?!\w)",
    re.I,
)
_SIZE_CUE = r"(?:(?:in|en|de|di)(?: a)? )?(?:size|sz|gr[öo](?:ß|ss)e|gr\.|taille|pointure|talla|taglia|misura):? ?"
_SIZE_SYSTEM = r"(?:eur?|uk|us|fr|it) ?"
_SIZE_NAME = (
    rf"\d?x{{0,3}}[sl]|m|(?:{_SIZE_SYSTEM})?\d+(?:[.,]5|[a-e]{{1,2}}|[x/]\d+)?|(?:extra[ -]|x-)?(?:small|large)|medium"
)
_SIZE = re.compile(rf"(?<!\S)(?:(?P<cue>{_SIZE_CUE})|(?P<in>in ))?(?<![^\W\d])(?P<size>{_SIZE_NAME}){_END}", re.I)
_SIZE_WORDS = {"small": "s", "medium": "m", "large": "l"}
_MOST_SIZES = 8


def take_constraints(text: str, vocabulary: Vocabulary, fields: Collection[str]) -> tuple[str, tuple[Condition, ...]]:
    """The rest of the text, and its conditions on any of these fields."""
    where: list[Condition] = []
    rest, types = text, vocabulary.catalog.schema.fields
    price = next((name for name in PRICE_FIELDS if name in fields and types[name].notation in (POINT, COMMA)), None)
    if price and any(map(str.isdigit, text)):
        rest = _take_prices(rest, price, vocabulary, where)
    if size := next((name for name in SIZE_FIELDS if name in fields), None):
        rest = _take_sizes(rest, size, vocabulary, where)
    return (" ".join(rest.split()).strip(" ,;"), tuple(where)) if where else (text, ())


def _take_prices(text: str, field: str, vocabulary: Vocabulary, where: list[Condition]) -> str:
    def take(match: re.Match[str], *signs: str) -> str:
        cue, typed = (match.groupdict().get("cue") or "").lower(), match.groups()[len(match.groupdict()) :]
        numbers = [number for own in typed if (number := amount(f"${own}", POINT)) is not None]
        if not _HAS_CURRENCY.search(match[0]):  # "Air Max 90" is a name, and "under 5 years" no price
            before = folded_words(match.string[: match.start()])[-1:]
            pairs = [*((word, fold(cue)) for word in before), (fold(cue), typed[0])]
            named = cue and any(vocabulary.are_neighbours(*pair) for pair in pairs)
            if not cue or named or cue in _ONLY_WITH_CURRENCY or _UNIT.match(match.string, match.end()):
                return match[0]
        if len(numbers) < len(typed):
            return match[0]
        if len(numbers) < len(signs):
            numbers = [numbers[0] * (1 - _ROUGHNESS), numbers[0] * (1 + _ROUGHNESS)]
        where.extend(
            Condition(field, sign, f"{n:.2f}".removesuffix(".00"))
            for sign, n in zip(signs, sorted(numbers), strict=True)
        )
        return ""

    for pattern in (_RANGE, _ROUGHLY):
        text = pattern.sub(lambda match: take(match, ">=", "<="), text)
    for sign, pattern in (*_BOUNDS.items(), *_BOUNDS_AFTER.items()):
        text = pattern.sub(lambda match: take(match, sign), text)  # noqa: B023
    return text


def _take_sizes(text: str, field: str, vocabulary: Vocabulary, where: list[Condition]) -> str:
    kind, spellings = vocabulary.catalog.schema.fields[field], vocabulary.catalog.column(field).load_spellings()

    def take(match: re.Match[str]) -> str:
        typed = match["size"].lower()
        forms = [typed, letters := _in_letters(typed), _without_system(typed)]
        sizes = [spellings[key] for form in forms if (key := kind.key(form)) in spellings][:1]
        if match["cue"] and not sizes:  # the shop writes "EU 42", or "Medium" for M
            sizes = [own for own in spellings.values() if _is_size(own.lower(), typed)][:_MOST_SIZES]
        # Alone, "small" and "32" can mean anything; "XL", or a capital letter at the end, cannot.
        plain = re.fullmatch(r"x+[sl]", letters) or (
            match["size"] in "SML" and match.start() and match.end() == len(text)
        )
        if not match["cue"] and (not sizes or not (match["in"] or plain) or _UNIT.match(text, match.end())):
            return match[0]
        where.extend(Condition(field, "=", size) for size in sizes or [match["size"].upper()])
        return ""

    return _SIZE.sub(take, text)


def _without_system(size: str) -> str:
    return re.sub(rf"^{_SIZE_SYSTEM}(?=\d)|(?<=\d) ?{_SIZE_SYSTEM}$", "", size)


def _in_letters(size: str) -> str:
    """`extra large` is `xl`, and `2xl` is `xxl`."""
    *extra, last = re.split("[ -]", size)
    if last in _SIZE_WORDS and not (exes := "".join(extra).replace("extra", "x")).strip("x"):
        return exes + _SIZE_WORDS[last]
    return re.sub(r"^(\d)x(?=[sl]$)", lambda count: "x" * int(count[1]), size)


def _is_size(spelled: str, typed: str) -> bool:
    """Whether a catalogue's size is another way to write the typed one. "UK 8" is not "US 8", but "8" is both."""
    one, other = (sorted(re.findall(r"[a-z]+|[\d.,]+", _in_letters(size))) for size in (spelled, typed))
    return one == other or _without_system(spelled) == typed
