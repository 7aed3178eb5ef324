"""What a query says that it does not want: "not black", "-black", "ohne Streifen", "sauf Nike"."""

import re

from retrieval.catalog.matching import Term, is_stop_word, terms_of
from retrieval.catalog.text import STATED, TITLE
from retrieval.search.understand.spelling import Vocabulary
from retrieval.terms.equivalents import colour_names, equivalents
from retrieval.terms.folding import fold, folded_stop_words, folded_words
from retrieval.terms.lexicon import RARE, frequency, seems_foreign

_ANY = r"(?:(?:in|of|with) )?(?:any|every|all) (?:colou?r|brand|make|style|kind|pattern|material|shade)s?"
_CUES = {
    "en": rf"(?:{_ANY}|anything|everything|any|all) (?:but|except|other than|apart from)(?: not)?"
    r"|(?:that|which) (?:is not|are not|isn['’]?t|aren['’]?t|(?:do|does)(?: not|n['’]?t) have)"
    r"|(?:i )?(?:do not|don['’]?t) (?:want|like)|with no|without|w/o|except|excluding|exclude|other than|apart from"
    r"|minus|neither|nothing|not|no|non",
    "de": r"(?:(?:in )?(?:alle|jede)[nrs]?(?: farben?| marken?)? )?(?:ausser|ausgenommen)|nicht|ohne|keine?[nmrs]?",
    "fr": r"(?:(?:de )?tou(?:t|tes?|s)(?: les)?(?: couleurs?| marques?)? )?(?:sauf|excepte|hormis)"
    r"|(?:qui ne (?:sont|soit|soient) )?pas|sans|non",
    "es": r"(?:(?:de |en )?cualquier (?:color|marca) )?(?:excepto|salvo|menos)|que no (?:sean?|tengan?)|sin|no",
    "it": r"(?:(?:di )?qualsiasi (?:colore|marca) )?(?:tranne|eccetto|esclus[oaie])|senza|non",
    "pt": r"exceto|sem|nao",
    "nl": r"behalve|zonder|niet|geen",
}
_PATTERNS = {language: re.compile(rf"(?:{cue})(?= )") for language, cue in _CUES.items()}
_ANY_CUE = re.compile(rf"(?<!\S)(?:(?:but|and|aber|und|mais|et|pero|y|ma|e) )?({'|'.join(_CUES.values())})(?= \S)")
_ALSO_ENGLISH = ("sin", "pas", "sem", "salvo", "menos", "geen")  # or names: they count only in their own language
_PREFIXED = re.compile(r"(?<!\S)(?:[-−–](?=[^\W\d])|[-−](?=\")|(?P<non>non-))(\"[^\"]+\"|[^\s,;]+)", re.IGNORECASE)
_MORE = frozenset(("or", "nor", "and", "oder", "noch", "und", "ou", "ni", "et", "o", "y", "ne", "e", "of", "nem"))
# After "no" or "non" these name a kind of product.
_KINDS = re.compile(
    "show|iron|tie|stick|slip|skid|woven|wired|toxic|alcoholic|dairy|gmo|fiction|stop|drip|pull|sew|drill|spill|touch"
    "|bake|rinse|smoking|entry|parking"
)
_SENTENCE = 9  # words; the encoder reads a "without" in a sentence better than taking it out would


def take_negations(text: str, vocabulary: Vocabulary) -> tuple[str, tuple[str, ...]]:
    """The rest of the text, and the phrases that are not wanted."""
    without: list[str] = []

    def prefixed(match: re.Match[str]) -> str:
        phrase = match[2].strip('"')
        if not folded_words(phrase) or (match["non"] and not _negates("non", fold(phrase), vocabulary)):
            return match[0]
        without.append(phrase.lower())
        return ""

    rest = _PREFIXED.sub(prefixed, text)
    tokens, start = rest.split(), 0
    while len(tokens) <= _SENTENCE + 3 and (found := _next_cue(tokens, start)):
        first, after, cue = found
        phrases, end = _scope(tokens, first, after, cue, vocabulary)
        known = all(vocabulary.has(word) for phrase in phrases for word in folded_words(phrase))
        if phrases and (known or len(tokens) - (after - first) < _SENTENCE):
            without += phrases
            tokens[first:end], start = [], first
        else:
            start = after
    return (" ".join(tokens).strip(" ,;:"), tuple(dict.fromkeys(without))[:8]) if without else (text, ())


def is_stated(phrase: str, vocabulary: Vocabulary) -> bool:
    """Whether the items that have it can be trusted to say so, as with a colour or a brand but not with stripes."""
    catalog = vocabulary.catalog
    terms = terms_of(catalog, phrase)
    if catalog.has_little_text or not all(len(term.postings.items) for term in terms):
        return False
    return all(
        equivalents(term.word) or frequency(term.word, vocabulary.languages[0]) < RARE or _is_value(term)
        for term in terms
    )


def _is_value(term: Term) -> bool:
    return bool(((term.postings.fields > TITLE) & (term.postings.weights >= STATED)).any())


def _next_cue(tokens: list[str], start: int) -> tuple[int, int, str] | None:
    """Where the next one begins and ends, among the tokens, and its words."""
    folded = " ".join(fold(token).replace(" ", "").lstrip("(") for token in tokens[start:])
    if not (match := _ANY_CUE.search(folded)):
        return None
    return start + folded[: match.start()].count(" "), start + folded[: match.end()].count(" ") + 1, match[1]


def _scope(tokens: list[str], first: int, place: int, cue: str, vocabulary: Vocabulary) -> tuple[list[str], int]:
    """The phrases that a cue negates, and where they end."""
    words = [" ".join(folded_words(token)) for token in tokens]
    languages = [language for language, pattern in _PATTERNS.items() if pattern.match(f"{cue} ")]
    stop = frozenset().union(*map(folded_stop_words, languages))
    last = cue.rpartition(" ")[2]
    others = [*words[:first], *words[place:]]
    if cue in _ALSO_ENGLISH and not {*languages} & {*vocabulary.languages} and not seems_foreign(others, ["en"]):
        return [], place
    if words[place][:1].isdigit() or not _negates(last, words[place], vocabulary):
        return [], place
    has_subject, phrases = any(word and word not in stop for word in words[:first]), list[str]()
    while place < len(words):
        start = place
        while start < len(words) - 1 and words[start] in stop and not _is_name(words[start:], vocabulary):
            start += 1
        if not words[start] or (words[start] in stop and not _is_name(words[start:], vocabulary)):
            break
        end = start + 1
        while end < len(words) - (not has_subject) and tokens[end - 1][-1] not in ",;)" and words[end] not in stop:
            if not _goes_on(words[end - 1], words[end], has_subject, vocabulary) or _next_cue(tokens[end : end + 2], 0):
                break
            end += 1
        phrases.append(" ".join(tokens[start:end]).strip(",;.!?()").lower())
        place = end
        listing = tokens[end - 1].endswith(",") and end < len(words) and colour_names(words[end])
        if not (listing or (end < len(words) - 1 and words[end] in _MORE and not _next_cue(tokens[end : end + 3], 0))):
            break
        place += not listing
    return phrases, place


def _negates(cue: str, word: str, vocabulary: Vocabulary) -> bool:
    """Not in "non-stick" or "no show", nor where the catalogue itself has the two words together."""
    if not word or vocabulary.are_neighbours(cue, word.split()[0]):
        return False
    if cue not in ("no", "non") or colour_names(word):
        return True
    one_word = cue == "non" and frequency(cue + word, "en") > 0
    return (
        not _KINDS.fullmatch(word)
        and not one_word
        and (cue == "no" or vocabulary.has(word) or frequency(word, "en") < 3)
    )


def _is_name(words: list[str], vocabulary: Vocabulary) -> bool:
    """A stop word at the very end can only be one: "kurtas not W"."""
    return len(words) == 1 and is_stop_word(vocabulary.catalog, words[0]) and vocabulary.has(words[0])


def _goes_on(previous: str, word: str, has_subject: bool, vocabulary: Vocabulary) -> bool:
    """Whether the next word belongs to the phrase, as in "navy blue", or begins what is wanted: "not black shoes"."""
    if not word or colour_names(previous):
        return bool(colour_names(word))
    if vocabulary.are_neighbours(previous, word):
        return True
    return has_subject and not (vocabulary.has(previous) and vocabulary.has(word)) and not colour_names(word)
