"""A backbone's files, from its name."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import open_clip

from retrieval.encoders.description import DEFAULT, FAST, LOCAL, Backbone, fingerprint_of
from retrieval.encoders.hub import SENTENCE_FILES, SENTENCE_WEIGHTS, TOKENIZER, digest, download, remote_digest
from retrieval.encoders.support import require_supported
from retrieval.encoders.vocabulary import SETTINGS_FILES, misread_text
from retrieval.errors import InputError

CONFIG, CHECKPOINT = "open_clip_config.json", "open_clip_model.safetensors"
# Text towers for other languages than English, each distilled to a backbone's own.
MULTILINGUAL = {FAST: "sentence-transformers/clip-ViT-B-32-multilingual-v1"}
_MULTILINGUAL_FILES = (*SENTENCE_FILES, "2_Dense/config.json", "2_Dense/model.safetensors")


@dataclass(frozen=True)
class Weights:
    name: str
    revision: str | None
    folder: Path  # in open_clip's layout
    config: dict[str, Any]
    tokenizer: Path | None  # None for CLIP's own, which open_clip ships
    multilingual: Path | None
    adapter: bytes

    @cached_property
    def fingerprints(self) -> tuple[str, str]:
        """Of the picture and of the text side, untuned: the weights, and all that is done to an input first."""
        pictures = fingerprint_of(digest(self.folder / CHECKPOINT), self.config)
        extra = [self.tokenizer, self.multilingual and self.multilingual / SENTENCE_WEIGHTS]
        return pictures, fingerprint_of(pictures, [digest(file) for file in extra if file])


def fetch(name: str, expected: Backbone | None = None) -> Weights:
    """Return the files of a backbone; with `expected`, exactly those that an index was built with."""
    folder, config = _described(name, expected)
    text, tokenizer = config["model_cfg"]["text_cfg"], None
    if repository := text.get("hf_tokenizer_name"):
        beside = (folder / TOKENIZER).exists()
        tokenizer = (folder if beside else download(repository, (TOKENIZER,), optional=SETTINGS_FILES)) / TOKENIZER
    # The check takes seconds, and the tests make it for the two built-in backbones.
    if not expected and name not in (DEFAULT, FAST) and (misread := misread_text(text, tokenizer)):
        raise InputError(
            f"{name} is not supported: its tokenizer would read {misread[:40]!r} otherwise than open_clip's does; "
            "choose another backbone."
        )
    revision = None if name.startswith(LOCAL) else folder.name
    if revision:
        download(_repository(name), (CHECKPOINT,), revision)
    multilingual = download(MULTILINGUAL[name], _MULTILINGUAL_FILES) if name in MULTILINGUAL else None
    weights = Weights(name, revision, folder, config, tokenizer, multilingual, expected.adapter if expected else b"")
    if expected and fingerprint_of(*weights.fingerprints) != expected.untuned().fingerprint:
        raise InputError(
            f"The weights of {name} are not those that this index was built with; "
            f"restore them, or encode the pictures again with `clicksight index --model {name} --reencode`."
        )
    return weights


def picture_fingerprint(name: str) -> str:
    """What `Weights.fingerprints` would begin with, without downloading the weights."""
    folder, config = _described(name, None)
    if (folder / CHECKPOINT).exists():
        return fingerprint_of(digest(folder / CHECKPOINT), config)
    return fingerprint_of(remote_digest(_repository(name), CHECKPOINT, folder.name), config)


def _described(name: str, expected: Backbone | None) -> tuple[Path, dict[str, Any]]:
    """The folder with a supported backbone's small files, and its configuration."""
    if name.startswith(LOCAL):
        folder = Path(name.removeprefix(LOCAL))
        if not ((folder / CONFIG).exists() and (folder / CHECKPOINT).exists()):
            raise InputError(f"{folder} is not an open_clip model; it needs {CONFIG} and {CHECKPOINT}.")
    else:
        revision = expected.revision if expected else None
        folder = download(_repository(name), (CONFIG,), revision, optional=(TOKENIZER, *SETTINGS_FILES))
    try:
        config = json.loads((folder / CONFIG).read_text())
        if not expected:  # an index that exists must go on opening
            require_supported(name, config["model_cfg"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / CONFIG} is not JSON with open_clip's `model_cfg`; restore it.") from None
    return folder, config


def _repository(name: str) -> str:
    if name.startswith("hf-hub:"):
        return name.removeprefix("hf-hub:")
    architecture, _, tag = name.partition("/")
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    if not tags:
        raise InputError(
            f"{name!r} is neither a model folder nor a backbone; give `default`, `fast`, "
            "an open_clip name such as ViT-B-32/laion2b_s34b_b79k, or hf-hub:OWNER/NAME."
        )
    settings = open_clip.get_pretrained_cfg(architecture, tag or (tags[0] if len(tags) == 1 else ""))
    if not settings.get("hf_hub"):
        raise InputError(
            f"{name!r} names no weights on the hub; give {architecture}/TAG with one of {', '.join(tags)}."
        )
    return "/".join(settings["hf_hub"].split("/")[:2])
