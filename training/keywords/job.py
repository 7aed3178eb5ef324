"""`keywords train`, from a file of items to a model folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from datagen.keywords import Dropped, LanguageCounts, hold_out, keyword_set
from retrieval.errors import InputError
from retrieval.files.tables import naming
from retrieval.keywords.encoder import TwinEncoder
from retrieval.keywords.items import read_items
from retrieval.keywords.model import ITEM, KEYWORD_MODEL, KeywordModel
from retrieval.progress import log
from training.keywords.settings import KeywordSettings


@dataclass(frozen=True)
class KeywordReport:
    trained_on: int  # items
    held_out: int
    dropped: Dropped
    languages: dict[str, LanguageCounts]
    recall: dict[str, float]  # at 10, on the held-out items, which also set the blend and the thresholds
    thresholds: dict[str, float]
    advice: list[str]


def train_keywords(
    items: str | Path,
    out: str | Path,
    *,
    creators: Collection[str] | None = None,
    columns: Mapping[str, str] | None = None,
    settings: KeywordSettings | None = None,
) -> KeywordReport:
    """Train the twins on a file of items, keeping only those by `creators` if given, and write the model to `out`."""
    settings = settings or KeywordSettings()
    if settings.passes < 1:
        raise InputError("--passes must be 1 or more.")
    KEYWORD_MODEL.require_free(Path(out))
    with naming(columns):
        read = read_items(Path(items), labelled=True)
    data = keyword_set(read, creators, settings.min_count, settings.top)
    for advice in data.advice:
        log.warning(advice)
    train, held_out = hold_out(data.items)

    from training.keywords.calibration import calibrate  # torch takes seconds, so a mistake is reported first
    from training.keywords.twins import Twins

    twins = Twins(settings)
    changes = twins.fit(data, train, held_out, settings)
    vocabularies, blend, recall = calibrate(twins, data.vocabularies, train, held_out)
    model = KeywordModel(twins.base, changes, vocabularies, blend)
    model.save(Path(out))
    del twins
    TwinEncoder(model, ITEM)([held_out[0].words])  # exports it now, so that the first suggestion is quick
    return KeywordReport(len(train), len(held_out), data.dropped, data.languages, recall, blend.thresholds, data.advice)
