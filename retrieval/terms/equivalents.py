"""Colours, and whom a thing is for: shoppers name these in their own language, whatever the catalogue's is."""

import re
from functools import cache, lru_cache

from retrieval.terms.folding import fold

# English, German, French, Spanish, Italian, Portuguese and Dutch, without their endings.
_COLOURS = (
    "black schwarz noir negr ner pret zwart",
    "white weiss blanc blanch bianc bianch branc wit witt",
    "grey gray grau gris grigi cinza grijs grijz",
    "red rot rouge roj ross vermelh rood",
    "blue blau bleu azul blu azzurr blauw",
    "green grun vert verde groen",
    "yellow gelb jaune amarill giall amarel geel",
    "orange naranja arancione laranja oranje",
    "pink rosa rose roze",
    "purple lila violett violet morad viola rox paars",
    "brown braun marron brun castanh marrom bruin",
    "beige bege",
    "gold golden dore dorad oro dourad goud",
    "silver silber silbern argent platead argentat prata zilver",
    "navy marine marino marinho",
    "turquoise turkis turquesa turchese",
    "burgundy bordeaux burdeos weinrot",
    "olive oliv oliva",
    "khaki kaki caqui",
    "cream creme crema",
)
_WEARERS = (
    "men man mens gents gent gentlemen male guys herren manner homme hommes hombre hombres caballero uomo uomini homem "
    "masculino heren",
    "women woman womens ladies lady female damen frauen femme femmes mujer mujeres senora donna donne mulher feminino "
    "dames",
    "boys boy jungen garcon garcons nino ninos bambino menino jongens",
    "girls girl madchen fille filles nina ninas bambina menina meisjes",
    "kids kid children child childrens kinder enfant enfants bambini criancas kinderen",
)
_ENDINGS = ("", "e", "s", "es", "o", "a", "os", "as", "i", "er", "en", "em")
_OTHER_WORDS = frozenset(("ross", "roti", "rota", "pret", "wit", "wits", "blues", "greens", "marines", "dora", "lilas"))


def colour_names(word: str) -> tuple[str, ...]:
    """Every name of the colour that this folded word is, the English one first; none if it is no colour."""
    return _names().get(word, ())


def equivalents(word: str) -> tuple[str, ...]:
    """The same for a colour or a wearer, in this language and in others."""
    return colour_names(word) or _WEARER_NAMES.get(word, ())


def with_usual_names(text: str) -> str:
    """With each colour and wearer under its first English name."""

    def usual(found: re.Match[str]) -> str:
        names = equivalents(word := fold(found[0]))
        return names[0] if names and not is_plain_word(word) else found[0]

    return re.sub(r"[^\W\d_]+", usual, text)


@lru_cache(4096)
def rivals(word: str) -> list[tuple[str, ...]]:
    """The names of the other colours, or of the other wearers."""
    groups = _names().values() if colour_names(word) else _WEARER_NAMES.values() if word in _WEARER_NAMES else ()
    own = equivalents(word)
    return [names for names in dict.fromkeys(groups) if names != own and {own[0], names[0]} not in _OVERLAPPING]


def is_plain_word(word: str) -> bool:
    """Whether it more often means something else, in an English text."""
    return word in ("rose", "roses", "rot", "marine", "noir", "donna", "nina", "rosa", "viola", "golden", "oro")


_OVERLAPPING = ({"boys", "kids"}, {"girls", "kids"}, {"blue", "navy"}, {"red", "burgundy"}, {"green", "olive"})
_WEARER_NAMES = {word: tuple(line.split()) for line in _WEARERS for word in line.split()}


@cache
def _names() -> dict[str, tuple[str, ...]]:
    names: dict[str, tuple[str, ...]] = {}
    for line in _COLOURS:
        english, *others = fold(line).split()
        forms = (english, *(stem + ending for stem in others for ending in _ENDINGS))
        forms = tuple(form for form in forms if form not in _OTHER_WORDS)
        names |= dict.fromkeys(forms, forms)
    return names
