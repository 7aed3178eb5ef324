"""The twins in torch: sentence-transformers towers, as they are trained and as they are exported from."""

from pathlib import Path
from shutil import copyfile

import numpy as np
import torch

from retrieval.encoders.export.towers import write_text_tower
from retrieval.encoders.hub import SENTENCE_FILES, SENTENCE_WEIGHTS, TOKENIZER, digest, download
from retrieval.encoders.tokens import Tokenizer
from retrieval.encoders.towers import SentenceTower
from retrieval.errors import InputError
from retrieval.keywords.model import TOWER, Base, tokenising
from retrieval.progress import log


def load_base(name: str, expected: Base | None = None) -> tuple[Base, SentenceTower, Path]:
    """Return the base, a tower of it, and its tokenizer's file. `name` is on the hub, or a folder."""
    if Path(name).is_dir() or Path(name).is_absolute():
        folder, revision = Path(name).resolve(), None
        if lacking := [file for file in SENTENCE_FILES if not (folder / file).exists()]:
            raise InputError(f"{folder} is not a sentence-transformers model; it needs {lacking[0]}.")
        name = str(folder)
    else:
        folder = download(name, SENTENCE_FILES, expected.revision if expected else None)
        revision = folder.name
    fingerprint = digest(folder / SENTENCE_WEIGHTS)[:16]
    if expected and fingerprint != expected.fingerprint:
        raise InputError(f"The weights of {name} are not those that this model was trained from; restore them.")
    tower = SentenceTower.load(folder)
    return Base(name, revision, fingerprint, tower.context, tower.pad), tower, folder / TOKENIZER


def export_twin(base: Base, changes: dict[str, np.ndarray], folder: Path) -> None:
    log.info("Preparing the keyword model for this machine; this happens once.")
    _, tower, tokenizer = load_base(base.name, base)
    for name, weight in changes.items():
        tower.get_parameter(name).copy_(torch.from_numpy(weight))
    copyfile(tokenizer, folder / TOKENIZER)
    write_text_tower(tower, Tokenizer(tokenizer, tokenising(base)), folder / f"{TOWER}.onnx", singly=True)
