"""Trains two copies of one sentence transformer: one reads items, the other keywords."""

import copy
from collections.abc import Iterator, Sequence
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor, nn

from datagen.keywords import KeywordSet, one_pass
from retrieval.encoders.encoder import accelerator
from retrieval.encoders.tokens import Tokenizer
from retrieval.errors import InputError
from retrieval.keywords.items import Item
from retrieval.keywords.model import ITEM, KEYWORD, SCALE, SHIFT, tokenising
from retrieval.keywords.twins import load_base
from training.frozen import RememberingTower
from training.keywords.settings import KeywordSettings
from training.losses import asymmetric
from training.trainer import Schedule, optimise

_LEAST_STEPS, _DECAY, _CHECKS = 60, 0.01, 3
_TOKENS = 4096  # at most in one run of a tower, padding included
_PADDING = 0.25  # of a run's tokens; past it, longer texts get a run of their own


class Twins:
    def __init__(self, settings: KeywordSettings) -> None:
        self.base, first, file = load_base(settings.base)
        self.tokenizer, self._device = Tokenizer(file, tokenising(self.base)), accelerator() or "cpu"
        first.to(self._device)
        frozen = set(first.parameters()) - set(_blocks(first)[-settings.layers :].parameters())
        second = copy.deepcopy(first, {id(weight): weight for weight in frozen})
        self.weights: dict[str, Tensor] = {}
        self._towers: dict[str, RememberingTower] = {}
        for twin, tower in ((ITEM, first), (KEYWORD, second)):
            _blocks(tower)[-settings.layers :].requires_grad_()
            self.weights |= {f"{twin}.{name}": w for name, w in tower.named_parameters() if w.requires_grad}
            self._towers[twin] = RememberingTower(tower, list(_blocks(tower)[: -settings.layers]))

    def embed(self, twin: str, texts: Sequence[str]) -> Tensor:
        """Unit vectors. Texts of like length run together, as padding costs as much as words."""
        ids = [self.tokenizer([text])[0] for text in texts]
        order = np.argsort(list(map(len, ids)), stable=True)
        runs, real = [list[int]()], 0
        for row in order.tolist():
            padded = (len(runs[-1]) + 1) * len(ids[row])
            if len(runs[-1]) >= 8 and (padded > _TOKENS or real + len(ids[row]) < (1 - _PADDING) * padded):
                runs, real = [*runs, []], 0
            runs[-1].append(row)
            real += len(ids[row])
        vectors = []
        for run in runs:
            batch = nn.utils.rnn.pad_sequence([torch.from_numpy(ids[row]) for row in run], True, self.base.pad)
            vectors.append(self._towers[twin](batch.to(self._device), [texts[row] for row in run]))
        return torch.cat(vectors)[np.argsort(order)]

    @torch.no_grad()
    def vectors(self, twin: str, texts: Sequence[str]) -> np.ndarray:
        return self.embed(twin, texts).cpu().numpy()

    def fit(
        self, data: KeywordSet, train: list[Item], held_out: list[Item], settings: KeywordSettings
    ) -> dict[str, np.ndarray]:
        """Return the weights that do best on the held-out items, as they will be stored, and take them on."""
        torch.manual_seed(settings.seed)
        random = np.random.default_rng(settings.seed)
        focus = (1.0, 4.0, 0.05) if settings.loss == "asymmetric" else (0.0, 0.0, 0.0)

        def losses() -> Iterator[Tensor]:
            passes = (one_pass(train, settings.batch, random, settings.mixed_batches) for _ in count())
            for batch in chain.from_iterable(passes):
                similarity = self.embed(ITEM, batch.texts) @ self.embed(KEYWORD, batch.keywords).T
                labels = torch.from_numpy(batch.labels).to(self._device)
                yield asymmetric(SCALE * similarity + SHIFT, labels, *focus).mean()

        steps = max(_LEAST_STEPS, settings.passes * len(train) // settings.batch)
        schedule = Schedule(steps, settings.rate, _DECAY, _CHECKS)
        best = optimise(self.weights, losses(), schedule, lambda _: self._quality(data, held_out))
        stored = {name: weight.astype(np.float16) for name, weight in best.items()}
        with torch.no_grad():
            for name, weight in stored.items():
                self.weights[name].copy_(torch.from_numpy(weight))
        return stored

    def _quality(self, data: KeywordSet, items: list[Item]) -> float:
        """The mean reciprocal rank of the right keywords; unlike recall@10, it still moves in a small vocabulary."""
        scores = []
        for language, vocabulary in data.vocabularies.items():
            if own := [item for item in items if item.language == language]:
                keys = list(vocabulary)
                similarity = self.vectors(ITEM, [item.words for item in own]) @ self.vectors(KEYWORD, keys).T
                ranks = (-similarity).argsort(axis=1).argsort(axis=1) + 1
                scores += [np.mean(1 / row[np.isin(keys, item.keywords)]) for row, item in zip(ranks, own, strict=True)]
        return float(np.mean(scores))


def _blocks(tower: nn.Module) -> nn.ModuleList:
    for name, module in tower.named_modules():
        if name.endswith("encoder.layer") and isinstance(module, nn.ModuleList):
            return module
    raise InputError("The base model is not built like BERT; give --base one that is.")
