"""Fits the second stage to a log, on top of a model's first-stage scores."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from datagen.click_model import EVEN_GRADES, ClickModel, attractiveness, relevance, split_cells
from datagen.scores import Scorer
from datagen.sessions import votes
from retrieval.catalog.arrays import hash_of
from retrieval.events.event import WORTH
from retrieval.model.behaviour import (
    Behaviour,
    coverage,
    grade_chances,
    meaning_of,
    query_terms,
    relevance_signals,
    spread_of,
)
from retrieval.model.model import Model
from training.trials import trials

_HALF_LIFE = 14 * 86_400  # seconds, of a click's weight
_USUAL_CLICKS = 10  # an item's worth leaves the usual one once it has so many of its own
_USUAL_WEIGHTS = np.array([2.8, 2.5, 2, 4, 1.5, 1.8])  # for `relevance_signals`
_TELLING_CLICKS, _LEAST_OVERLAP = 20, 0.25  # for two orders of the same terms to be different queries
_FAR, _PROVEN, _RECALLED = -0.3, 0.9, 50  # a gap; a chance of being right; items for each query


def with_behaviour(model: Model, rows: pl.DataFrame, scorer: Scorer) -> Model:
    """`rows` are those of `Examples.searches`, with at least one click."""
    rows = _recent_first(votes(rows.with_columns(picture="item", language=None)).rename({"picture": "item"}))
    texts = _meanings(rows.filter("clicked"), model.main_language)
    rows = rows.join(texts.select("query", "meaning"), on="query", maintain_order="left")
    rows = rows.with_columns(pair=pl.struct("meaning", "item").rank("dense").cast(pl.Int64) - 1)
    meanings = texts.unique("meaning", keep="first", maintain_order=True)
    pairs = rows.group_by("pair").agg(pl.first("meaning", "item"), pl.sum("clicks")).sort("pair")
    pairs = scorer.pairs(model, pairs.join(meanings, on="meaning", maintain_order="left"))
    items, identities = pairs["item"].to_numpy(), scorer.catalog.rows.identities
    cells, bare = split_cells(rows, len(pairs))

    blind = np.empty((len(pairs), 0))
    answers = relevance(ClickModel.fit(cells, items, blind, EVEN_GRADES).posterior(cells, items, blind), bare)
    terms, others = _term_evidence(pairs.with_columns(answers=answers * pairs["clicks"].to_numpy().clip(0, 1)))
    covered = coverage(others, pairs["text_match"].to_numpy())
    signals = relevance_signals(pairs["gap"].to_numpy(), pairs["terms"].list.len().to_numpy(), covered)
    clicks = ClickModel.fit(cells, items, signals, _USUAL_WEIGHTS)
    keys, queries = np.unique(pairs["meaning"].to_numpy(), return_inverse=True)
    shifts = clicks.shifts(cells, items, signals, queries)
    found, examinations = (
        clicks.posterior(cells, items, signals, shifts[queries]),
        cells.impressions @ clicks.examination,
    )

    known, first = np.unique(items, return_index=True)
    worth, usual_worth = _worth(rows, known)
    item_values = np.column_stack([*attractiveness(found.levels[first]), worth])
    (rate_if_right, error, _), right = item_values[known.searchsorted(items)].T, relevance(found, bare)
    pairs = pairs.with_columns(
        rate=found.rates * (1 + bare.clicks.sum(axis=1)),  # a bare click has no rate, but is a reason to rank higher
        spread=spread_of(error, right, examinations * rate_if_right),
        right=right,
        attractiveness=rate_if_right,
        examinations=examinations,
        prior=grade_chances(signals, clicks.weights)[:, -1],
    )
    untried = trials(pairs, terms, model.main_language).with_columns(spread=1.0)
    pairs = pl.concat([pairs, untried], how="diagonal_relaxed")
    pairs = pairs.with_columns(identity=identities[pairs["item"].to_numpy()])
    behaviour = Behaviour(
        clicks.weights,
        np.array([*attractiveness(clicks.levels), usual_worth]),
        *_table(identities[known], item_values),
        *_table((pairs["identity"] ^ pairs["meaning"]).to_numpy(), pairs.select("rate", "spread", "right").to_numpy()),
        *_table(identities[terms["item"].to_numpy()] ^ terms["term"].to_numpy(), terms.select("answers").to_numpy()),
        *_table(keys, shifts[:, None]),
        np.unique(meanings["terms"].explode().to_numpy()),
        *_recalled(pairs),
    )
    return replace(model, tensors=model.tensors | behaviour.tensors())


def _recent_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Age is taken from nearly the last search, which one wrong clock cannot move."""
    age = (pl.col("time").quantile(0.99) - pl.col("time")).clip(0).fill_null(0)
    weight = (0.5 ** (age / _HALF_LIFE)).clip(0.01).cast(pl.Float32)
    return rows.with_columns(pl.col("clicks", "impressions") * weight)


def _meanings(clicks: pl.DataFrame, language: str) -> pl.DataFrame:
    """Each query with its meaning and its terms' hashes, most clicked first."""
    texts = clicks.group_by("query").agg(pl.sum("clicks")).sort("clicks", "query", descending=[True, False])
    words = [query_terms(text, language) for text in texts["query"]]
    texts = texts.with_columns(
        meaning=pl.Series(map(meaning_of, words), dtype=pl.Int64),
        ordered=pl.Series((meaning_of(own, ordered=True) for own in words), dtype=pl.Int64),
        terms=pl.Series([list(map(hash_of, own)) for own in words], dtype=pl.List(pl.Int64)),
    )
    apart = pl.col("meaning").is_in(_order_matters(clicks.join(texts.drop("clicks"), on="query")))
    return texts.select("query", "terms", meaning=pl.when(apart).then("ordered").otherwise("meaning"))


def _order_matters(clicks: pl.DataFrame) -> list[int]:
    """The meanings of which two word orders have their clicks on different items."""
    total = pl.sum("clicks").over("ordered")
    shares = (
        clicks.group_by("meaning", "ordered", "item")
        .agg(pl.sum("clicks"))
        .filter(total >= _TELLING_CLICKS)
        .filter(pl.col("ordered").n_unique().over("meaning") > 1)
        .with_columns(share=pl.col("clicks") / total)
    )
    apart = []
    for (meaning,), own in shares.group_by("meaning"):
        orders = own.pivot("ordered", index="item", values="share").drop("item").fill_null(0).to_numpy().T
        if min(np.minimum(*both).sum() for both in combinations(orders, 2)) < _LEAST_OVERLAP:
            apart.append(meaning)
    return apart


def _term_evidence(pairs: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """How many queries with each term each item answered; and for each pair, the fewest of those besides its own."""
    terms = pairs.select("pair", "item", "answers", term="terms").explode("term")
    terms = terms.with_columns(total=pl.sum("answers").over("item", "term"))
    others = terms.group_by("pair").agg((pl.col("total") - pl.col("answers")).min()).sort("pair")["total"]
    kept = terms.filter(pl.col("total") > 0.05).unique(["item", "term"])
    return kept.select("item", "term", answers="total"), others.to_numpy()


def _recalled(pairs: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The meanings, ascending, and items of the trials and of proven answers that the first stage might not find."""
    far = pairs.filter(pl.col("gap").is_null() | ((pl.col("gap") < _FAR) & (pl.col("right") > _PROVEN)))
    best = far.sort("meaning", -pl.col("rate"), "item").group_by("meaning", maintain_order=True).head(_RECALLED)
    return best["meaning"].to_numpy(), best["identity"].to_numpy()


def _worth(rows: pl.DataFrame, items: np.ndarray) -> tuple[np.ndarray, float]:
    """Of a click on each item, and on any other, with the carts and purchases that follow it."""
    beyond = pl.col("action").cast(pl.String).replace_strict(WORTH, default=1.0) - 1
    places, clicks = items.searchsorted(rows["item"].to_numpy()), rows["clicks"].to_numpy()
    extra = clicks * rows.select(beyond).to_series().to_numpy()
    usual = float(extra.sum() / clicks.sum())
    own = (np.bincount(places, extra) + _USUAL_CLICKS * usual) / (np.bincount(places, clicks) + _USUAL_CLICKS)
    return 1 + own, 1 + usual


def _table(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(keys, stable=True)
    return keys[order], values[order].astype(np.float32)
