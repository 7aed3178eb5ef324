"""Who may be a negative: the shared-term rules."""

from collections.abc import Collection, Sequence
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from datagen.matrices import rows_matrix
from datagen.sets import QUERY, Pairs

Rule = Literal["disjoint", "not-all", "at-most-one"]
RULES: tuple[Rule, ...] = get_args(Rule)
DEFAULT_RULE: Rule = "not-all"

# A term of a picture's queries is its own once it has this share of their weight; rarer ones come from wrong clicks.
OWN_SHARE = 0.25


def most_shared(rule: Rule, count: int | np.ndarray) -> np.ndarray:
    """The most terms that a negative may share with a text of `count` terms. It may never share all."""
    return np.minimum({"disjoint": 0, "at-most-one": 1, "not-all": count}[rule], count - 1)


def allows(rule: Rule, text_terms: Collection[str], picture_terms: Collection[str]) -> bool:
    """Whether a picture with these terms may be a negative for a text with those."""
    wanted = set(text_terms)
    return bool(len(wanted.intersection(picture_terms)) <= most_shared(rule, len(wanted)))


class Negatives:
    """The rules over whole sets, on sparse matrices; only the block asked for is ever dense."""

    def __init__(self, sets: Sequence[Pairs]) -> None:
        columns: dict[tuple[str, str], int] = {}  # terms compare only within a language
        for pairs in sets:
            for language, words in zip(pairs.languages, pairs.terms, strict=True):
                # Every text has the empty term: a picture with it is described in that language.
                for word in (*words, ""):
                    columns.setdefault((language, word), len(columns))
        self._terms = {pairs.task: _matrix(pairs.languages, pairs.terms, columns) for pairs in sets}
        self._language = {pairs.task: _matrix(pairs.languages, [("",)] * len(pairs), columns) for pairs in sets}
        self._own = sparse.csr_array(
            sum(self._own_terms(pairs) for pairs in sets) > 0, dtype=np.float32
        )  # [pictures, terms]
        # The same words may have different pictures in the two sets, or under two language labels.
        spellings: dict[str, int] = {}
        self._spelling = {
            pairs.task: np.array([spellings.setdefault(text.lower(), len(spellings)) for text in pairs.texts], int)
            for pairs in sets
        }
        self._right = sparse.csr_array(
            sum(_by_group(self._spelling[p.task], len(spellings)) @ p.positives for p in sets)
        )

    def allowed(self, task: str, rule: Rule, texts: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        """Return bool [texts, pictures].

        A picture with no text in the text's language is never allowed: its title may be a translation.
        """
        wanted, own = self._terms[task][texts], self._own[pictures].T
        shared, count = (wanted @ own).toarray(), np.diff(wanted.indptr)[:, None]
        described = (self._language[task][texts] @ own).toarray() > 0
        right = self._right[self._spelling[task][texts]][:, pictures].toarray() > 0
        return (shared <= most_shared(rule, count)) & described & ~right

    def _own_terms(self, pairs: Pairs) -> sparse.csr_array:
        languages = pairs.positives.T @ self._language[pairs.task]
        weights = sparse.csr_array(pairs.positives.T @ self._terms[pairs.task])
        if pairs.task == QUERY:
            # Each term's language, to set its weight against that of the picture's queries in the same language.
            language_of = (self._language[QUERY].T @ self._terms[QUERY]).argmax(axis=0) if len(pairs) else []
            cells = weights.tocoo()
            totals = sparse.csr_array(languages)[cells.row, np.asarray(language_of, int)[cells.col]] if cells.nnz else 0
            weights = sparse.csr_array(
                (cells.data >= OWN_SHARE * totals, (cells.row, cells.col)), weights.shape, np.float32
            )
        return weights + languages


def _matrix(
    languages: list[str], terms: Sequence[tuple[str, ...]], columns: dict[tuple[str, str], int]
) -> sparse.csr_array:
    rows = [[columns[language, word] for word in words] for language, words in zip(languages, terms, strict=True)]
    return rows_matrix([dict.fromkeys(row, 1.0) for row in rows], np.arange(len(columns)))


def _by_group(groups: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))), (count, len(groups)))
