"""Weighs the evidence for a keyword, and chooses each language's threshold, on held-out items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from datagen.matrices import rows_matrix
from retrieval.keywords.items import Item
from retrieval.keywords.model import ITEM, KEYWORD, TWINS_ALONE, Blend
from retrieval.keywords.scoring import TOP, Answers, right_keywords
from retrieval.keywords.vocabulary import EVIDENCE, WITHOUT_EXAMPLES, Examples, Vocabulary, logits_of
from training.keywords.twins import Twins

_MOST_EXAMPLES = 20_000  # of a language; each costs every suggestion a dot product
_ENOUGH = 30  # held-out items, for a language to have a threshold of its own


@dataclass(frozen=True)
class _Case:
    language: str
    evidence: np.ndarray
    right: set[int]


def calibrate(
    twins: Twins, spellings: dict[str, dict[str, str]], train: list[Item], held_out: list[Item]
) -> tuple[dict[str, Vocabulary], Blend, dict[str, float]]:
    """Return the vocabularies, the blend, and held-out recall@10 by language.

    Held-out items join the examples only after they have been scored against the others.
    """
    vocabularies, cases, random = {}, list[_Case](), np.random.default_rng(0)
    for language, spelled in spellings.items():
        bare = Vocabulary(list(spelled.values()), twins.vectors(KEYWORD, list(spelled)))
        known, fresh = ([item for item in part if item.language == language] for part in (train, held_out))
        known = [known[row] for row in random.permutation(len(known))[:_MOST_EXAMPLES]]
        whole, count = _examples(twins, [*known, *fresh], bare), len(known)
        vocabularies[language] = Vocabulary(bare.keywords, bare.vectors, whole)
        before = Examples(whole.vectors[:count], whole.labels[:count], whole.tokens[:count])
        scored = Vocabulary(bare.keywords, bare.vectors, before)
        for item, vector in zip(fresh, whole.vectors[count:], strict=True):
            evidence = scored.evidence(item.words, vector, twins.tokenizer.own_tokens(item.words))
            cases.append(_Case(language, evidence, right_keywords(item, bare.place)))

    def answers(own: Sequence[_Case], weights: list[float]) -> Answers:
        chances = [expit(logits_of(case.evidence, weights)) for case in own]
        best = (vocabularies[case.language].best(row, TOP) for case, row in zip(own, chances, strict=True))
        return Answers.of(list(zip(chances, best, (case.right for case in own), strict=True)))

    full, plain = _fit(cases, len(EVIDENCE)) or TWINS_ALONE.known, _fit(cases, WITHOUT_EXAMPLES) or TWINS_ALONE.new
    thresholds, recalls = dict.fromkeys(vocabularies, answers(cases, full).best_threshold()), {}
    for language in vocabularies:
        if own := [case for case in cases if case.language == language]:
            found = answers(own, full)
            recalls[language] = found.recall
            if len(own) >= _ENOUGH:
                thresholds[language] = found.best_threshold()
    return vocabularies, Blend(full, plain, thresholds, answers(cases, plain).best_threshold()), recalls


def _examples(twins: Twins, items: list[Item], vocabulary: Vocabulary) -> Examples:
    def ones(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
        return rows_matrix([dict.fromkeys(row, 1.0) for row in rows], np.arange(width))

    tokens = [twins.tokenizer.own_tokens(item.words).tolist() for item in items]
    return Examples(
        twins.vectors(ITEM, [item.words for item in items]),
        ones([list(right_keywords(item, vocabulary.place)) for item in items], len(vocabulary.keywords)),
        ones(tokens, max(max(row, default=0) for row in tokens) + 1),
    )


def _fit(cases: list[_Case], columns: int) -> list[float] | None:
    """None if the cases are too few to say, or have no wrong keyword."""
    evidence = np.concatenate([case.evidence[:, :columns] for case in cases]).astype(float)
    right = np.concatenate([np.isin(np.arange(len(case.evidence)), list(case.right)) for case in cases])
    if len(cases) < _ENOUGH or right.all():
        return None
    units = np.array([10, 1, 1, 1, 1])[:columns]  # so that the penalty on large weights treats the columns alike
    fitted = LogisticRegression(solver="newton-cholesky").fit(evidence * units, right)
    return [*(fitted.coef_[0] * units).tolist(), float(fitted.intercept_[0])]
