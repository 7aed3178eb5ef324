"""What an event's name says that a shopper did. Sites name events freely, so the words in a name decide."""

import re
from functools import lru_cache
from unicodedata import normalize

from retrieval.events.schema import ACTION

SHOWN, UNDONE, OTHER = "shown", "undone", "other"  # the last is about the page, not about a result
CHOICES = tuple(ACTION.categories)

_THING = "(item|product|pdp|details?|photo|image|picture|asset|listing|content|quick)"
_VIEW = "view(s|ed)?"
_CART = "(cart|basket|bag|trolley|warenkorb|panier)"
_MEANINGS = {  # the first that matches
    r"(no|not|non) ?(click|select|chosen)\w*|unclicked|skip\w*|ignored"
    rf"|{_VIEW} {_THING} list|{_THING} list {_VIEW}": SHOWN,
    r"refund\w*|return\w*|cancel\w*|remov\w*|delet\w*|de ?select\w*|un ?(select|like|save|favo|do|check|pick)\w*"
    r"|dislike\w*|dismiss\w*|clos(e|ed)|hid(e|den)|report\w*|abandon\w*|fail\w*|error|chargeback": UNDONE,
    rf"{_VIEW} {_CART}|{_CART} {_VIEW}"
    r"|filter\w*|facet\w*|refine\w*|sort\w*|paginat\w*|(next|previous) page|suggest\w*|autocomplete|promo\w*|banner"
    r"|menu|nav\w*|hover\w*|mouse ?over|scroll\w*|dwell\w*|exit\w*|log ?(in|out)|sign ?(in|up|out)|session": OTHER,
    rf"(add(ed)? ?to ?)?{_CART}|atc|{_THING} added$"
    r"|(begin|start\w*|initiate) checkout|checkout start\w*|add (payment|shipping)": "cart",
    r"purchas\w*|order(s|ed)?|buy|bought|sale|sold|transaction|checkout|licen[cs]ed?|kauf|achat|compra": "purchase",
    r"download\w*": "download",
    r"\w*(click|klick)\w*|clic|select(ed|ion)?|chosen|tap(ped)?|open(ed)?|preview\w*|zoom\w*|liked?|saved?|shared?"
    rf"|favou?rit\w*|bookmark\w*|wish ?list|{_VIEW} ?{_THING}|{_THING} ?(page )?{_VIEW}": "click",
    rf"impr\w*|{_VIEW}|viewable|visible|shown?|seen|display\w*|render\w*|served|expos\w*|search\w*|query": SHOWN,
    r"conver(sion|ted|t)": "purchase",
    r"page\w*|visit|engagement": OTHER,
}


@lru_cache(10_000)
def meaning(name: str) -> str | None:
    """One of CHOICES, SHOWN, UNDONE or OTHER; None if the name is not understood."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", normalize("NFKC", name[:200]))).lower()
    return next((meant for pattern, meant in _MEANINGS.items() if re.search(rf"\b({pattern})\b", words)), None)
