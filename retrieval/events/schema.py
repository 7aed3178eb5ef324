"""The table that every log becomes: a row for each result shown or chosen."""

import polars as pl

from retrieval.events.event import ACTIONS
from retrieval.files.tables import tidy
from retrieval.files.times import split_times
from retrieval.files.values import by_value, known

ACTION = pl.Enum(ACTIONS)
SCHEMA = pl.Schema(
    {
        "query": pl.Categorical(),  # in lower case
        "language": pl.Categorical(),
        "picture": pl.Int64(),  # a row of the index
        "clicked": pl.Boolean(),
        "position": pl.Int32(),  # from 1
        "user": pl.UInt64(),  # hashed, as is the search
        "search": pl.UInt64(),
        "time": pl.Float64(),  # seconds since 1970
        "action": ACTION,  # null if not clicked
        "value": pl.Float32(),  # of a purchase, say
        "clicks": pl.Float32(),  # 1 or 0, or an aggregated row's count
        "impressions": pl.Float32(),  # 1, or an aggregated row's count
        "filtered": pl.Boolean(),  # shown under a filter, a sort or a pin
    }
)
_USUAL = {
    "action": pl.when("clicked").then(pl.lit("click")),
    "value": pl.lit(None),
    "clicks": pl.col("clicked"),
    "impressions": pl.lit(1),
    "filtered": pl.lit(False),
}
_NO_QUERY = ("\\n", "(not set)", "(other)", "(not provided)", "*")  # "null" and "none" can be searched for


def compact(table: pl.DataFrame) -> pl.DataFrame:
    """From texts to some tens of bytes a row. `image` is still a name, and `date` is yet to be added to `time`."""
    times = by_value(known(table["time"].cast(pl.String)), lambda texts: split_times(texts).to_struct()).struct.unnest()
    return table.with_columns(**{name: value for name, value in _USUAL.items() if name not in table}).select(
        by_value(table["query"], _queries),
        by_value(table["language"], lambda codes: known(codes).cast(pl.Categorical)),
        pl.col("image").cast(pl.Categorical),
        times["time"],
        times["date"].cast(pl.Categorical),
        *(pl.col(name).cast(SCHEMA[name]) for name in ("clicked", "position", *_USUAL)),
        *(pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in ("user", "search")),
    )


def _queries(texts: pl.Series) -> pl.Series:
    query = tidy("query").str.to_lowercase()
    return texts.to_frame("query").select(pl.when(~query.is_in(_NO_QUERY)).then(query).cast(pl.Categorical)).to_series()
