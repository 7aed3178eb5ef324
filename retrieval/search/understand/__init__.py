"""The understand stage: a text as it was typed, to the `Query` that every other stage reads."""

from collections.abc import Collection
from dataclasses import dataclass

from retrieval.catalog.filters import Condition
from retrieval.search.understand.constraints import take_constraints
from retrieval.search.understand.filler import without_filler
from retrieval.search.understand.negation import is_stated, take_negations
from retrieval.search.understand.spelling import Vocabulary

_LONGEST = 300  # characters; a longer text is prose, and is left to the model


@dataclass(frozen=True)
class Query:
    text: str  # what is searched for
    where: tuple[Condition, ...] = ()  # prices and sizes that were typed
    without: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()  # those of `without` that only the pictures can tell
    synonyms: tuple[str, ...] = ()  # the same text in other words, by the owner's rules

    @property
    def texts(self) -> list[str]:
        """All that the encoder has to read. What is unwanted is told by what it adds to the text."""
        unwanted = [f"{phrase} {self.text}".strip() for phrase in self.unseen]
        return [text for text in (self.text, *self.synonyms, *unwanted) if text]


def understand(typed: str, vocabulary: Vocabulary, fields: Collection[str]) -> Query:
    """Only `fields` may become filters. A text with nothing to change stays exactly as it was typed."""
    if len(typed) > _LONGEST:
        return Query(typed)
    text, where = take_constraints(typed, vocabulary, fields)
    text, without = take_negations(without_filler(vocabulary.corrected(text), vocabulary), vocabulary)
    return Query(text, where, without, tuple(own for own in without if not is_stated(own, vocabulary)))
