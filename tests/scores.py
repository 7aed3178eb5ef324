"""Scores of the real models, which `test_real_models` holds every later version to.

`python -m tests.scores` writes them again: the cosines from torch in full precision, and the demo's from a fresh run.
Do that only for a change that is meant to move them, and say why in the commit.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from retrieval import Index
from retrieval.encoders.accelerated import TorchEncoder
from retrieval.encoders.backbones import find_backbone
from training.demo import KINDS, run_demo

FILE = Path(__file__).with_name("scores.json")
BACKBONES = ("default", "fast")
PICTURES = ["banana", "dog", "bike", "pizza", "penguin", "hammer", "tophat", "soccer", "coffee", "butterfly"]
QUERIES = [
    "a banana",
    "ein kleiner Hund mit braunem Fell",
    "un vélo pour aller au travail",
    "кусок пиццы",
    "ペンギン",
    "MEN'S t_shirt, 50% off!",
    "kx240",
    "🐕",
    "a cup of hot coffee on a saucer, with steam rising from it, drawn in a flat style on a plain white background",
]


def pictures_of(demo):
    return [demo.folder.path / f"samples/pictures/{name}.png" for name in PICTURES]


def features(encoder, demo):
    return encoder.texts(QUERIES), np.stack(list(encoder.pictures(pictures_of(demo))))


def precision(demo):
    """Of the first five hits for each of the shoppers' own words."""
    return np.mean([hit.fields["group"] == group for group, words in KINDS.items() for hit in demo.search(words, 5)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run_demo(Path(folder), "fast")
        demo = Index.open(folder)
        scores = {"demo": round(float(precision(demo)), 3)}
        for name in BACKBONES:
            texts, pictures = features(TorchEncoder(find_backbone(name), "cpu"), demo)
            scores[name] = (texts @ pictures.T).astype(float).round(4).tolist()
    FILE.write_text(json.dumps(scores).replace("], ", "],\n") + "\n")
