"""Inputs of the project's own, for calibrating and checking exports and for noticing forgetting."""

from importlib.resources import files
from string import ascii_lowercase

import numpy as np
from PIL import Image, ImageDraw


def probe_texts() -> list[str]:
    """General queries on many subjects, in many languages, written for this project."""
    return files("retrieval.encoders").joinpath("probes.txt").read_text("utf-8").splitlines()


def joined_probes(start: int, count: int) -> list[str]:
    """Texts of all lengths: mostly single probes, and some runs of them that fill a tower's context."""
    probes = probe_texts()
    return [" ".join(probes[start + i : start + i + (1 if i % 5 else 2 + i // 12)]) for i in range(count)]


def word_runs() -> list[str]:
    """Many texts of every length, cut from the probes at random. Half have made-up names and codes in them."""
    words, random = " ".join(probe_texts()).split(), np.random.default_rng(0)
    lengths = random.permutation(np.geomspace(1, 48, 600).astype(int))
    starts = random.integers(len(words) - lengths)
    runs = [words[start : start + length] for start, length in zip(starts, lengths, strict=True)]
    for run in runs[::2]:
        for place in random.integers(len(run), size=1 + len(run) // 6):
            digits = str(random.integers(10 ** random.integers(1, 6))) if random.random() < 0.5 else ""
            run[place] = "".join(random.choice(list(ascii_lowercase), random.integers(1, 7))) + digits
    return [" ".join(run) for run in runs]


def sample_picture(seed: int, width: int, height: int) -> np.ndarray:
    """Overlapping shapes of all sizes, which have the edge and colour statistics of photographs."""
    random = np.random.default_rng(seed)
    count, size = ((3000, 3), (12, 60), (400, 6), (60, 18))[seed % 4]
    tint = random.integers(40, 216, 3)
    picture = Image.new("RGB", (448, 448), "white" if seed % 2 else tuple(tint.tolist()))
    draw = ImageDraw.Draw(picture)
    for radius in sorted(size / np.sqrt(random.uniform(0.0003, 1, count)), reverse=True):
        x, y = random.uniform(0, 448, 2)
        colour = (tint + random.normal(0, 60) + random.normal(0, 30, 3)).clip(0, 255).astype(int)
        shape = draw.ellipse if random.random() < 0.6 else draw.rectangle
        shape([x - radius, y - radius * random.uniform(0.2, 1), x + radius, y + radius], fill=tuple(colour.tolist()))
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))
