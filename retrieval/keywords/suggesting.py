"""Suggests keywords for titles, for pictures, or for both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from retrieval.errors import InputError
from retrieval.keywords.encoder import TwinEncoder
from retrieval.keywords.items import Item, keyword_key, read_vocabulary
from retrieval.keywords.model import ITEM, KEYWORD, TWINS_ALONE, KeywordModel
from retrieval.keywords.vocabulary import Vocabulary, logits_of
from retrieval.keywords.zero_shot import PICTURE_THRESHOLD, ZeroShotTagger, with_picture
from retrieval.search.index import Index, feature_of
from retrieval.search.requests import clean_query
from retrieval.search.searcher import Searcher
from retrieval.terms.languages import SURE, language_code, language_odds

_BATCH = 1024
_TOKEN_WEIGHT = 3  # of the training items' tokens beside a general detector, in telling the language
_USUAL = 10  # nats by which a text must favour another language over the usual one; "taxi" is a word of many
_NEXT_BEST = 6


@dataclass(frozen=True)
class Suggestion:
    keyword: str
    probability: float


@dataclass(frozen=True)
class Suggestions:
    keywords: list[Suggestion]
    language: str
    next_best: list[Suggestion]  # past `k` or below the threshold, for a person to choose from


@dataclass(frozen=True)
class Seen:
    """A picture's feature, and the space that it lies in."""

    tagger: ZeroShotTagger
    feature: np.ndarray


class Keywords:
    """A keyword model, ready to answer. Threads may share it."""

    def __init__(self, model: KeywordModel, vocabulary: Mapping[str, Sequence[str]] | None = None) -> None:
        self.model, self.encode, self._taggers = model, TwinEncoder(model, ITEM), dict[str, ZeroShotTagger]()
        self.vocabularies = model.vocabularies if vocabulary is None else self._replaced(vocabulary)
        self.languages = list(self.vocabularies)

    @classmethod
    def open(cls, model: str | Path, vocabulary: str | Path | Mapping[str, Sequence[str]] | None = None) -> "Keywords":
        """`vocabulary` replaces the model's keywords: a table, or lists by language."""
        loaded = KeywordModel.load(Path(model))
        return cls(loaded, read_vocabulary(Path(vocabulary)) if isinstance(vocabulary, str | Path) else vocabulary)

    def untrained(self) -> "Keywords":
        """The base model's cosine on the same keywords."""
        vocabulary = {language: own.keywords for language, own in self.vocabularies.items()}
        return Keywords(KeywordModel(self.model.base, {}, {}, TWINS_ALONE), vocabulary)

    def suggest(
        self,
        title: str = "",
        text: str = "",
        *,
        language: str | None = None,
        k: int = 10,
        threshold: float | None = None,
        picture: str | Path | None = None,
        index: Index | None = None,
    ) -> Suggestions:
        """The best `k` above the threshold. A `picture` is a file or an id, seen through the backbone of `index`."""
        seen, usual = None, list[str]()
        if picture is not None:
            searcher = (index or Index.open()).searcher()
            seen, usual = self.seeing(searcher, feature_of(picture, searcher)), searcher.catalog.schema.languages
        return self.suggest_one(Item(title, text, language), k, threshold, seen, usual)

    def suggest_one(
        self, item: Item, k: int, threshold: float | None, seen: Seen | None, usual: Sequence[str] = ()
    ) -> Suggestions:
        """Unlike a batch, this refuses a text that is clearly in a language without keywords.

        The first of the `usual` languages that has keywords is taken, unless the text is clearly in another.
        """
        if not item.language:
            likely, words = next((code for code in usual if code in self.vocabularies), None), clean_query(item.words)
            item = replace(item, language=self._detect(words, strict=True, usual=likely) if words else likely)
        return next(self.suggest_batch([item], k, threshold, [seen]))

    def suggest_batch(
        self, items: Sequence[Item], k: int = 10, threshold: float | None = None, seen: Sequence[Seen | None] = ()
    ) -> Iterator[Suggestions]:
        if k < 1 or not 0 <= (threshold or 0) <= 1:
            raise InputError("Ask for one keyword or more, and give a threshold from 0 to 1.")
        for language, chances, usual in self.chances(items, seen):
            vocabulary, least = self.vocabularies[language], usual if threshold is None else threshold
            rows = vocabulary.best(chances, k + _NEXT_BEST)
            best = [Suggestion(vocabulary.keywords[row], float(chances[row])) for row in rows]
            likely = int(np.count_nonzero(chances[rows[:k]] >= least))
            yield Suggestions(best[:likely], language, best[likely : likely + _NEXT_BEST])

    def chances(
        self, items: Sequence[Item], seen: Sequence[Seen | None] = ()
    ) -> Iterator[tuple[str, np.ndarray, float]]:
        """For each item: its language, the chance of each keyword there, and the threshold that suits them."""
        texts, seen, blend = [clean_query(item.words) for item in items], seen or [None] * len(items), self.model.blend
        if not all(text or picture for text, picture in zip(texts, seen, strict=True)):
            raise InputError("The title is empty; give a title, a text or a picture.")
        languages = [self._language(item.language, text) for item, text in zip(items, texts, strict=True)]
        for start in range(0, len(items), _BATCH):
            vectors = self.encode(texts[start : start + _BATCH])
            for row, vector in enumerate(vectors, start):
                vocabulary, logits, least = self.vocabularies[languages[row]], None, PICTURE_THRESHOLD
                if text := texts[row]:
                    evidence = vocabulary.evidence(text, vector, self.encode.tokenizer.own_tokens(text))
                    logits = np.where(vocabulary.uses, logits_of(evidence, blend.known), logits_of(evidence, blend.new))
                    least = blend.thresholds.get(languages[row], blend.new_threshold)
                if picture := seen[row]:
                    logits = with_picture(logits, picture.tagger.standing_out(picture.feature, vocabulary), vocabulary)
                assert logits is not None
                yield languages[row], np.exp(-np.logaddexp(0, -logits)), least

    def seeing(self, searcher: Searcher, feature: np.ndarray) -> Seen:
        """The keywords' vectors are kept for as long as the index's backbone stays the same."""
        name = searcher.model.backbone.fingerprint
        if (tagger := self._taggers.get(name)) is None:
            tagger = ZeroShotTagger(searcher.generation.folder, searcher.encoder)
            self._taggers = {name: tagger}
        return Seen(tagger, feature)

    def _replaced(self, keywords: Mapping[str, Sequence[str]]) -> dict[str, Vocabulary]:
        encode, vocabularies = TwinEncoder(self.model, KEYWORD), {}
        for label, words in keywords.items():
            if spelled := {key: word for word in reversed(words) if (key := keyword_key(word))}:
                language, keys = language_code(label), list(reversed(spelled))
                own = self.model.vocabularies.get(language) or Vocabulary([], np.zeros(0))
                vocabularies[language] = own.replaced([spelled[key] for key in keys], encode(keys))
        if not vocabularies:
            raise InputError("The vocabulary is empty; give at least one keyword.")
        return vocabularies

    def _language(self, label: str | None, text: str) -> str:
        if not label:
            return self._detect(text, strict=False) if text else self.languages[0]
        if (code := language_code(label)) not in self.vocabularies:
            raise self._unknown(f"There are no keywords in the language {label[:35]!r}")
        return code

    def _detect(self, text: str, strict: bool, usual: str | None = None) -> str:
        """A title is too short for a general detector, so the tokens of each language's training items vote too."""
        odds = language_odds(text)
        own = {language: odds.get(language, min(odds.values())) for language in self.languages}
        likeliest = max(odds, key=odds.__getitem__)
        if strict and odds[likeliest] - max(own.values()) > SURE:
            raise self._unknown(f"The text seems to be in the language {likeliest!r}, which has no keywords")
        tokens = self.encode.tokenizer.own_tokens(text)
        if all(vocabulary.examples for vocabulary in self.vocabularies.values()):
            for language, vocabulary in self.vocabularies.items():
                counts = vocabulary.token_counts
                own[language] += _TOKEN_WEIGHT * np.log1p(10 * counts[tokens[tokens < len(counts)]].clip(max=3)).sum()
        return max(own, key=lambda language: own[language] + _USUAL * (language == usual))

    def _unknown(self, problem: str) -> InputError:
        return InputError(f"{problem}; name one of {', '.join(self.languages)}, or give a vocabulary in it.")
