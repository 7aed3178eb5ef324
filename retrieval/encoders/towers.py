"""A backbone's towers in torch: the reference that every runtime is exported from and checked against."""

import logging
from dataclasses import dataclass
from pathlib import Path

import open_clip
import tokenizers
import torch
from safetensors.torch import load
from torch import Tensor, nn

from retrieval.encoders.description import OTHER_LANGUAGES, PICTURES, TEXTS
from retrieval.encoders.hub import TOKENIZER
from retrieval.encoders.tokens import Tokenising
from retrieval.encoders.vocabulary import read_tokenizer
from retrieval.encoders.weights import Weights
from retrieval.files.pictures import Framing


class PictureTower(nn.Module):
    def __init__(self, visual: nn.Module, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.visual = visual
        self.mean = nn.Buffer(255 * torch.tensor(mean))
        self.std = nn.Buffer(255 * torch.tensor(std))

    def forward(self, pixels: Tensor) -> Tensor:  # uint8 [pictures, height, width, 3]
        features = self.visual(((pixels.to(self.mean.dtype) - self.mean) / self.std).permute(0, 3, 1, 2))
        return features[0] if isinstance(features, tuple) else features


class TextTower(nn.Module):
    def __init__(self, clip: nn.Module, context: int, pad: int) -> None:
        super().__init__()
        self.clip, self.context, self.pad = clip, context, pad

    def forward(self, ids: Tensor) -> Tensor:  # [texts, up to context]
        return self.clip.encode_text(nn.functional.pad(ids, (0, self.context - ids.shape[1]), value=self.pad))  # type: ignore[operator]


class SentenceTower(nn.Module):
    def __init__(self, sentences: nn.Module, context: int, pad: int) -> None:
        super().__init__()
        self.sentences, self.context, self.pad = sentences, context, pad

    @classmethod
    def load(cls, folder: Path) -> "SentenceTower":
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        sentences = SentenceTransformer(str(folder), device="cpu")
        tower = cls(sentences, sentences.max_seq_length or 128, sentences.tokenizer.pad_token_id)
        return tower.eval().requires_grad_(False)

    def forward(self, ids: Tensor) -> Tensor:
        return self.sentences({"input_ids": ids, "attention_mask": (ids != self.pad).long()})["sentence_embedding"]


@dataclass(frozen=True)
class Towers:
    modules: dict[str, nn.Module]
    framing: Framing
    tokenizers: dict[str, tuple[tokenizers.Tokenizer, Tokenising]]


def load_towers(weights: Weights) -> Towers:
    logging.getLogger("open_clip").setLevel(logging.ERROR)
    clip = open_clip.create_model(f"local-dir:{weights.folder}", pretrained_text=False).eval().requires_grad_(False)
    changes = load(weights.adapter) if weights.adapter else {}
    for name in {key.rpartition(".")[0] for key in changes}:
        clip.get_parameter(name).add_(changes[f"{name}.up"] @ changes[f"{name}.down"])
    fitting = clip.visual.preprocess_cfg
    height, width = open_clip.utils.to_2tuple(fitting["size"])
    interpolation = "bilinear" if fitting["interpolation"] == "bilinear" else "bicubic"
    tokenizer, settings = read_tokenizer(weights.config["model_cfg"]["text_cfg"], weights.tokenizer)
    towers = Towers(
        {
            PICTURES: PictureTower(clip.visual, fitting["mean"], fitting["std"]),
            TEXTS: TextTower(clip, settings.context, settings.pad),
        },
        Framing(width, height, fitting["resize_mode"], interpolation),
        {TEXTS: (tokenizer, settings)},
    )
    if weights.multilingual:
        towers.modules[OTHER_LANGUAGES] = other = SentenceTower.load(weights.multilingual)
        towers.tokenizers[OTHER_LANGUAGES] = (
            tokenizers.Tokenizer.from_file(str(weights.multilingual / TOKENIZER)),
            Tokenising(other.context, "whitespace", other.pad, padded=False),
        )
    return towers
