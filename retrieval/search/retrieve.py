"""The retrieve stage: candidates from the vectors and from the text, each scored on both, in its best picture."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from retrieval.catalog.arrays import distinct, is_among, run_starts
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.matching import TextMatch, match_terms, match_text, terms_of
from retrieval.catalog.text import STATED, code_of, title_weight
from retrieval.encoders.encoder import unit
from retrieval.index.clusters import LEAST_SCORED
from retrieval.index.stores.contract import EXACT_UP_TO, Scored, scored
from retrieval.index.vectors import Vectors
from retrieval.model.score import ORDINARY, fill_text, fill_visual, text_score
from retrieval.search.feedback import SEEDS, feedback_terms
from retrieval.search.understand import Query
from retrieval.search.variants import choose_variants

LEAST_DEPTH = 200  # candidates from each of the two sides
_LIKE = 0.35  # pictures resemble each other far more than they do texts, so equal parts would drown the text
# An unwanted look counts against a picture from this quantile on, among so many of the nearest; and with this weight.
_LOOK_QUANTILE, _LOOK_PEERS, _LOOK_WEIGHT = 0.4, 30, 1.5
_CODE, _CODE_ITEMS = 2.0, 200  # what a code counts for, far above any other score; and the most items that have one
_CODE_SHARE = 0.5
_CODE_LIKE = re.compile(rb"(?=.*[a-z])(?=.*\d).{3,}|\d{5,}")
_FEEDBACK = 0.8  # of the way from an ordinary picture to the best, for an item with all of its terms
_SEED_TEXT = 0.5  # the text score's weight in choosing the items that give those terms
_SPECIFIC = 3  # terms
_DESCRIBING = (3, 6)  # terms over which feedback fades: a sentence asks for one picture, not for a kind
MOST_BY_LOOKS = 1000  # pictures that are looked through for matches, or for those that pass a filter


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray  # rows of the catalogue, as are
    variants: np.ndarray  # the variant to show
    pictures: np.ndarray  # and its picture, or -1
    parts: dict[str, np.ndarray]  # of the score

    @cached_property
    def scores(self) -> np.ndarray:
        return sum(self.parts.values(), np.zeros(len(self.items)))

    def head(self, count: int) -> "Candidates":
        return self.take(slice(count))

    def take(self, places: np.ndarray | slice) -> "Candidates":
        parts = {name: part[places] for name, part in self.parts.items()}
        return Candidates(self.items[places], self.variants[places], self.pictures[places], parts)

    def adding(self, name: str, part: np.ndarray) -> "Candidates":
        return replace(self, parts=self.parts | {name: part}) if part.any() else self

    def then(self, other: "Candidates") -> "Candidates":
        both = (self, other)
        rows = (np.concatenate([getattr(own, name) for own in both]) for name in ("items", "variants", "pictures"))
        names = self.parts | other.parts
        parts = {n: np.concatenate([own.parts.get(n, np.zeros(len(own.items))) for own in both]) for n in names}
        return Candidates(*rows, parts)  # type: ignore[call-arg, arg-type]


class Nearest(NamedTuple):
    pictures: np.ndarray  # rows of the catalogue, best first
    scores: np.ndarray
    is_all: bool  # there are no more


class Retrieval:
    """One query on one catalogue. `features` are those of `query.texts`, and `like` is that of a picture."""

    def __init__(
        self, query: Query, features: np.ndarray, like: np.ndarray | None, catalog: Catalog, vectors: Vectors
    ) -> None:
        self.query, self.catalog, self.vectors, self.model = query, catalog, vectors, vectors.model
        self.feature = features[0] if query.text else None
        self.by_picture, self.trust, self.familiarity = like is not None, 0.0, 0.0
        self._unwanted = np.zeros((0, 0), np.float32)  # for each phrase of `query.unseen`, what it adds to the vector
        self.vector = self._query_vector(features, like)
        self.wordings: list[TextMatch] = [match_text(catalog, text) for text in (query.text, *query.synonyms)]
        self.own = reduce(np.maximum, (wording.scores for wording in self.wordings))
        self.links = self.model.linked(query.text) if self.trust and self.model.mix.links else {}
        self.has_words = bool(self.wordings[0].terms or query.synonyms or self.links)
        self.text = self.own
        if self.has_words:
            self.text = text_score(
                self.own, match_terms(catalog, self.links) if self.links else 0, self.trust, self.model.mix
            )
            self.text *= 0.5 if self.by_picture else 1
        self._nearest: dict[int, Nearest] = {}
        self._scored = scored([])  # all points so far, ascending

    @cached_property
    def wanted(self) -> np.ndarray:
        """A mask of the variants that the query does not rule out."""
        catalog, rows = self.catalog, self.catalog.rows
        wanted = catalog.variants_in(catalog.alive)
        for phrase in self.query.without:
            having, terms = wanted.copy(), terms_of(catalog, phrase)
            for term in terms:
                items, own = np.zeros(len(catalog.alive), bool), self.options(term.ids)
                items[term.postings.items[term.postings.weights >= STATED]] = True
                items[rows.variant_items[own]] = False  # where variants differ, only those that have it go
                stated = catalog.variants_in(items)
                stated[own] = True
                having &= stated
            wanted = wanted & ~having if terms else wanted
        return wanted

    @cached_property
    def codes(self) -> tuple[np.ndarray, np.ndarray]:
        """The variants whose code the query holds, whole or in part, and how well each fits."""
        tokens, owners = self.query.text.split()[:12], self.catalog.rows.variant_items
        runs = [tokens[start : start + size] for size in (3, 2, 1) for start in range(len(tokens) - size + 1)]
        for run in (tokens, *runs) if tokens else ():  # the longest that is one
            code = code_of("".join(run))
            is_code = bool(_CODE_LIKE.fullmatch(code))
            if code and (is_code or run is tokens):
                variants, fit = self.catalog.text.variants_with_code(code, partial=is_code)
                if code.isalpha() and self.own.any():
                    continue  # an id such as "black-shoes" is only words
                if 0 < len(distinct(owners[variants])) <= _CODE_ITEMS:
                    return variants, fit
        return np.zeros(0, np.int32), np.zeros(0)

    @cached_property
    def named(self) -> list[np.ndarray]:
        """For the query's code, or else each of its terms, the variants that have it."""
        coded, fit = self.codes
        if len(coded) and len(self.query.text.split()) == 1:
            return [coded[fit == fit.max()]]
        return [self.options(term.ids) for term in self.wordings[0].terms]

    @cached_property
    def has_every_term(self) -> np.ndarray:
        """A mask of items. Beside a picture, the words are only half of what is asked."""
        return self.coverage > 0.999 if self.has_words and not self.by_picture else np.zeros(len(self.own), bool)

    @cached_property
    def is_known(self) -> bool:
        """Whether the model was trained on a text with just these terms."""
        return self.model.has_seen(self.query.text)

    @cached_property
    def coverage(self) -> np.ndarray:
        """For each item, the share of the query's terms that it has."""
        return reduce(np.maximum, (wording.coverage for wording in self.wordings))

    @cached_property
    def ordinary(self) -> float:
        """A visual score that many pictures reach."""
        if self.vector is None or not len(sample := self.vectors.sample):
            return 0.0
        return float(np.sort(sample @ self.vector)[int(ORDINARY * (len(sample) - 1))])

    @cached_property
    def feedback(self) -> np.ndarray | None:
        """For each item. Those that have every term of a specific query get it all, so they stay first."""
        catalog, rows = self.catalog, self.catalog.rows
        weight = np.interp(len(self.wordings[0].terms), _DESCRIBING, (_FEEDBACK, 0))
        if (
            self.vector is None
            or not weight
            or self.by_picture
            or not self.has_words
            or rows.with_text < 5 * SEEDS
            or len(self.codes[0])
        ):
            return None
        pictures, visual, _ = self.nearest(LEAST_DEPTH)
        if not len(pictures):
            return None
        items = rows.picture_items[pictures]
        order = np.argsort(-(visual + _SEED_TEXT * self.text[items]), stable=True)
        items = items[order][(catalog.items_with(self.wanted)[items] & rows.has_text[items])[order]]
        if not (terms := feedback_terms(catalog, np.array(list(dict.fromkeys(items.tolist()))[:SEEDS]))):
            return None
        scores = match_terms(catalog, terms)
        if len(self.wordings[0].terms) >= _SPECIFIC:
            scores = np.maximum(scores, np.square(self.own.clip(0, 1)) * scores.max())
        return scores * np.float32(weight * max(float(visual[0]) - self.ordinary, 0))

    @cached_property
    def read(self) -> np.ndarray:
        """For each item, all of its score that comes from its text."""
        return self.text if self.feedback is None else self.text + self.feedback

    @cached_property
    def goes_by_looks(self) -> bool:
        """Whether text has too little to say about where the matches end."""
        return self.by_picture or self.catalog.has_little_text

    def nearest(self, k: int) -> Nearest:
        """Of all pictures. The store is asked once for what several steps need."""
        assert self.vector is not None
        asked = max(k, MOST_BY_LOOKS) if self.goes_by_looks and len(self.catalog.alive) > EXACT_UP_TO else k
        if asked not in self._nearest:
            self._nearest[asked] = self._as_pictures(self.vectors.nearest(self.vector, asked), asked)
        pictures, scores, is_all = found = self._nearest[asked]
        return found if asked == k else Nearest(pictures[:k], scores[:k], is_all and len(pictures) <= k)

    def _as_pictures(self, found: Scored, asked: int) -> Nearest:
        points, scores = self._remember(found)
        ascending = np.argsort(points)  # which is far quicker to look up
        places, pictures = self.catalog.points.join(points[ascending])
        order = np.argsort(places := ascending[places], stable=True)
        return Nearest(pictures[order], scores[places[order]], len(points) < asked)

    def options(self, terms: frozenset[int]) -> np.ndarray:
        return np.concatenate([self.catalog.text.options.get(term)[0] for term in terms])

    def candidates(self, count: int, passing: np.ndarray, extra: np.ndarray) -> Candidates:
        """At least `count` items with a variant in this mask, if there are so many, and those of `extra` that have."""
        catalog, depth = self.catalog, max(LEAST_DEPTH, 2 * count)
        allowed = catalog.items_with(passing)
        seen = self._by_looks(count, depth, allowed)
        read = best_of(np.flatnonzero((self.read > 0) & allowed), self.read, depth) if self.has_words else seen
        items = distinct(seen, read, catalog.rows.variant_items[self.codes[0]], extra)
        items = items[allowed[items]]
        if len(seen) < count:  # the rest have no picture
            items = np.union1d(items, np.flatnonzero(allowed)[: count + len(items)])
        return self.assess(items, passing)

    def assess(self, items: np.ndarray, passing: np.ndarray) -> Candidates:
        """Score these items, each of which has a variant in the mask."""
        catalog, (coded, fit) = self.catalog, self.codes
        choices = choose_variants(catalog, items, passing, self.named)
        shown = choices.pictures >= 0
        scores = np.full(len(shown), np.nan if self.vector is not None else 0, np.float32)
        if self.vector is not None:
            scores[shown] = self._scores(catalog.rows.picture_points[choices.pictures[shown]])
        order = np.lexsort((-scores, choices.places))  # NaN goes last
        best = order[run_starts(choices.places[order])]
        visual = scores[best]
        if not shown.all():
            highest = float(self._scored[1].max(initial=self.ordinary))
            visual = fill_visual(visual, self.own[items], self.ordinary, highest)
        code = np.zeros(len(items))
        if len(coded):
            by_item = np.zeros(len(catalog.alive))
            np.maximum.at(by_item, catalog.rows.variant_items[coded], _CODE * fit)
            sizes = catalog.text.stated.counts(items.astype(np.int32))  # of equals, the one that says least else
            code = by_item[items] + (by_item[items] > 0) * _CODE_SHARE * title_weight(sizes)
        found = Candidates(items, choices.variants[best], choices.pictures[best], {"picture": visual})
        for name, part in {"text": self.text, "feedback": self.feedback}.items():
            if part is not None:
                found = found.adding(name, fill_text(visual, part[items], catalog.rows.has_text[items]))
        return found.adding("code", code).adding("without", -self._unwanted_looks(found.pictures))

    def _unwanted_looks(self, pictures: np.ndarray) -> np.ndarray:
        """Moving the query away from what is unwanted would also move it away from what is wanted."""
        penalties, points = np.zeros(len(pictures)), self.catalog.rows.picture_points[pictures[pictures >= 0]]
        for direction in self._unwanted if len(points) else ():
            peers = self.catalog.rows.picture_points[self.nearest(LEAST_DEPTH).pictures[:_LOOK_PEERS]]
            looks = dict(
                zip(*(own.tolist() for own in self.vectors.scores(direction, np.union1d(points, peers))), strict=True)
            )
            usual = np.quantile([looks[point] for point in peers.tolist()], _LOOK_QUANTILE)
            penalties[pictures >= 0] += _LOOK_WEIGHT * (
                np.array([looks[point] for point in points.tolist()]) - usual
            ).clip(0)
        return penalties

    def _by_looks(self, count: int, depth: int, allowed: np.ndarray) -> np.ndarray:
        """What passes among the nearest of all, if that is enough. Else the store is told what passes."""
        if self.vector is None:
            return np.zeros(0, np.int32)
        catalog, rows, k = self.catalog, None, depth
        while True:
            if rows is None:
                found = self.nearest(k)
            else:
                found = self._as_pictures(self.vectors.nearest_of(self.vector, k, catalog.rows.picture_points, rows), k)
            items = distinct(catalog.rows.picture_items[found.pictures])
            items = items[allowed[items]]
            if len(items) >= count or found.is_all:
                return items
            if rows is not None:
                k *= 4
                continue
            passing, k = catalog.pictures_in(allowed), int(1.2 * k * count / max(len(items), 1))
            if np.count_nonzero(passing) <= LEAST_SCORED or k > max(MOST_BY_LOOKS, 4 * depth):
                rows, k = np.flatnonzero(passing), depth

    def _scores(self, points: np.ndarray) -> np.ndarray:
        assert self.vector is not None
        self._remember(self.vectors.scores(self.vector, distinct(points[~is_among(points, self._scored[0])])))
        known, scores = self._scored
        return scores[known.searchsorted(points).clip(max=len(known) - 1)]

    def _remember(self, found: Scored) -> Scored:
        if len(found[0]):
            points, scores = map(np.concatenate, zip(self._scored, found, strict=True))
            order = np.argsort(points, stable=True)
            order = order[run_starts(points[order])]
            self._scored = points[order], scores[order]
        return found

    def _query_vector(self, features: np.ndarray, like: np.ndarray | None) -> np.ndarray | None:
        query, vector = self.query, None
        if query.text:
            wordings = [query.text, *query.synonyms]
            # What is unwanted is read with the query's own trust, so that the difference is that of the words alone.
            texts = [*wordings, *[query.text] * len(query.unseen)]
            familiarity = self.model.familiarity(features, texts)
            vectors, trust = self.model.queries(features, texts, familiarity)
            self.familiarity = float(familiarity[0])
            vector, self.trust = vectors[: len(wordings)].mean(axis=0), float(trust[0])
            self._unwanted = vectors[len(wordings) :] - vectors[0]
        if like is None:
            return vector
        picture = self.model.picture_query(like)
        return picture if vector is None else unit(vector + _LIKE * picture)


def best_of(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of these rows, those with the highest scores, in no order."""
    return rows[np.argpartition(-scores[rows], count)[:count]] if len(rows) > count else rows
