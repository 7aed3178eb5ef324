"""The names of colours, which shoppers ask for and against in their own language whatever the catalogue's is."""

from functools import cache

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
_ENDINGS = ("", "e", "s", "es", "o", "a", "os", "as", "i", "er", "en", "em")
_OTHER_WORDS = frozenset(("ross", "roti", "rota", "pret", "wit", "wits", "blues", "greens", "marines", "dora", "lilas"))


def colour_names(word: str) -> tuple[str, ...]:
    """Every name of the colour that this folded word is, the English one first; none if it is no colour."""
    return _names().get(word, ())


@cache
def _names() -> dict[str, tuple[str, ...]]:
    names: dict[str, tuple[str, ...]] = {}
    for line in _COLOURS:
        english, *others = fold(line).split()
        forms = (english, *(stem + ending for stem in others for ending in _ENDINGS))
        forms = tuple(form for form in forms if form not in _OTHER_WORDS)
        names |= dict.fromkeys(forms, forms)
    return names
