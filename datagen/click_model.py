"""From clicks to how sure we can be that a picture answers a query.

A result is clicked if it is looked at and appeals. How often each position is looked at, and how much right
and wrong results appeal, are fitted to the log. So a click far down the page counts for more than one at the
top, and a result passed over at the top counts against it more than one that nobody scrolled to.
"""

import numpy as np
import polars as pl

_LAST_POSITION = 50  # later ones count as this one
_LEAST_SEEN = 0.05  # a floor under the chance of being looked at, which bounds what one click can say
_MOST_PER_USER = 10  # times the clicks of the median user


def weigh_clicks(rows: pl.DataFrame) -> pl.DataFrame:
    """Return query, language, picture, `clicks`, `looks` and `chance`: that the picture is a right answer."""
    rows = _one_vote_each(rows)
    pair = ("query", "language", "picture")
    cells = rows.group_by(*pair, "position", maintain_order=True).agg(
        clicks=(pl.col("vote") * pl.col("clicked")).sum(), shown=pl.col("vote").sum()
    )
    pairs = cells.select(pair).unique(maintain_order=True).with_row_index("pair")
    cells = cells.join(pairs, on=pair, nulls_equal=True, maintain_order="left")
    index, position, clicks, shown = (cells[name].to_numpy() for name in ("pair", "position", "clicks", "shown"))
    total = np.bincount(index, clicks, len(pairs))
    if rows["clicked"].all():  # nothing says what was passed over
        seen = np.maximum(1 / np.sqrt(np.maximum(position, 1)), 0.3)
        chance, looks = 1 - 0.5 ** np.bincount(index, clicks / seen, len(pairs)), total
    else:
        chance, seen = _fit(index, position, clicks, shown)
        looks = np.bincount(index, shown * seen[position])
    return pairs.drop("pair").with_columns(clicks=total, looks=looks, chance=chance)


def _one_vote_each(rows: pl.DataFrame) -> pl.DataFrame:
    """A user has one vote on a query and picture, and the busiest users' votes are scaled down."""
    rows = rows.with_columns(pl.col("position").fill_null(0).clip(0, _LAST_POSITION))  # 0 is "unknown"
    known = (
        rows.filter(pl.col("user").is_not_null())
        .group_by("user", "query", "language", "picture", maintain_order=True)
        .agg(pl.col("clicked").any(), pl.col("position").min())
    )
    usual = known.filter("clicked")["user"].value_counts()["count"].to_numpy()
    most = _MOST_PER_USER * float(np.median(usual)) if len(usual) else 1.0
    known = known.with_columns(vote=(most / pl.col("clicked").sum().over("user")).clip(upper_bound=1))
    return pl.concat([known, rows.filter(pl.col("user").is_null()).with_columns(vote=1.0).select(known.columns)])


def _fit(
    pair: np.ndarray, position: np.ndarray, clicks: np.ndarray, shown: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Expectation maximisation. Each estimate starts from, and in a small log stays near, a usual value."""
    usual_seen = 1 / np.maximum(np.arange(_LAST_POSITION + 1), 1) ** 0.7
    usual_seen[0] = 0.4
    usual_appeal = np.array([0.08, 0.7])  # of a wrong and of a right answer
    seen, appeal, share = usual_seen, usual_appeal, 0.5
    for _ in range(20):
        wrong, right = (np.minimum(seen[position] * value, 0.98) for value in appeal)
        evidence = clicks * np.log(right / wrong) + (shown - clicks) * np.log((1 - right) / (1 - wrong))
        odds = np.bincount(pair, evidence) + np.log(share / (1 - share))
        chance = 1 / (1 + np.exp(-odds.clip(-30, 30)))
        classes = np.stack([1 - chance[pair], chance[pair]])
        appeal = (classes @ clicks + 20 * usual_appeal) / (classes @ (shown * seen[position]) + 20)
        appeal[0] = min(appeal[0], appeal[1] / 3)
        expected = np.bincount(position, shown * (appeal @ classes), len(seen))
        seen = (np.bincount(position, clicks, len(seen)) + 20 * usual_seen) / (expected + 20)
        seen, appeal = np.maximum(seen / seen.max(), _LEAST_SEEN), appeal * seen.max()
        share = float(np.clip(chance.mean(), 0.05, 0.7))
    return chance, seen
