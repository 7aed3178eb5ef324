"""Words that are about shopping, not about what is wanted: "looking for", "please", "buy ... online"."""

import re

from retrieval.catalog.matching import has_word, is_stop_word
from retrieval.search.understand.spelling import Vocabulary
from retrieval.terms.folding import folded_words

_FEW = 2  # items
_IN_NAMES = ("new", "great", "good", "best")  # New York, Great Dane
_WISHES = (
    r"(?:hi |hello |please )?(?:(?:where|how) (?:can|do|to)(?: i)? |can (?:i|you) |do you "
    r"|(?:i['’]?m |i am |i['’]d |i |we )?)"
    r"(?:(?:want|need|would like|like|wanna) to )?"
    r"(?:(?:look|search|shopp)ing for|search for|shop for|show me|find me|get me|would like|need|want"
    r"|buy|order|shop|find|get|sell|have|recommend)"
    r"|(?:ich )?(?:suche|brauche|möchte)|je (?:cherche|veux|voudrais)|acheter"
    r"|busco|quiero|comprar|cerco|vorrei|comprare"
)
_PRAISE = (
    r"(?:the )?(?:best|nice|good|great|cheap(?:est)?|affordable|latest|new|decent|(?:top|high)(?= quality))"
    r"(?: quality)?"
)
_ASIDES = (
    r"please|pls|plz|thanks|thank you|asap|urgently|today|now|this (?:year|season)|online(?: shopping)?"
    r"|(?:for|on) sale|near me|in stock"
    r"|(?:with )?(?:free|fast|next day) (?:delivery|shipping)|best price|deals?|20[2-3]\d|to buy"
    r"|(?:as|for) an? (?:\w+ )?(?:gift|present)|kaufen|günstig|bitte|pas cher|en ligne|baratos?|por favor|economic[oi]"
)
_PATTERNS = (
    re.compile(rf"^(?:{_WISHES})(?: (?:an?|some|any))? ", re.IGNORECASE),
    re.compile(rf"^(?:{_PRAISE}) ", re.IGNORECASE),
    re.compile(rf"[ ,]+(?:{_ASIDES})(?=[\s,.!?]|$)[.!?]*", re.IGNORECASE),
)


def without_filler(text: str, vocabulary: Vocabulary) -> str:
    """A phrase stays where the catalogue has it beside its neighbour, as in "New Balance" or "Best Friends mug"."""
    catalog = vocabulary.catalog
    if not catalog.rows.with_text:
        return text

    def drop(match: re.Match[str]) -> str:
        own, before, after = (folded_words(part) for part in (match[0], text[: match.start()], text[match.end() :]))
        edges = [*zip(before[-1:], own, strict=False), *zip(own[-1:], after, strict=False)]
        named = any(vocabulary.are_neighbours(*pair) for pair in edges if not is_stop_word(catalog, pair[1]))
        # "sale" or "2024" may be what is wanted, where items have the word; and some product must be left.
        wanted = len(own) == 1 and len(catalog.text.postings([vocabulary.term(own[0])]).items) > _FEW
        is_about_products = any(has_word(catalog, w) and not is_stop_word(catalog, w) for w in (*before, *after))
        is_name = len(own) == 1 and not before and after and not vocabulary.has(after[0]) and own[0] in _IN_NAMES
        return match[0] if named or wanted or is_name or not (is_about_products or len(own) > 1) else ""

    for pattern in _PATTERNS:
        text = pattern.sub(drop, text).strip() or text
    return text
