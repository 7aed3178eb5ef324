"""Finds a model's files, on this machine if they are here and else on the Hugging Face hub."""

import hashlib
from pathlib import Path

from huggingface_hub import snapshot_download

from retrieval.errors import InputError
from retrieval.progress import log

TOKENIZER, SENTENCE_WEIGHTS = "tokenizer.json", "model.safetensors"
SENTENCE_FILES = (
    *(SENTENCE_WEIGHTS, "config.json", "modules.json", "sentence_bert_config.json"),
    *(TOKENIZER, "tokenizer_config.json", "1_Pooling/config.json"),
)


def download(repository: str, files: tuple[str, ...], revision: str | None = None) -> Path:
    cause = f"it has no {' or no '.join(files)}, and pickled weights are never loaded"
    for offline in (True, False):
        if not offline:
            log.info("Downloading %s from huggingface.co; this happens once.", repository)
        try:
            found = snapshot_download(
                repository, revision=revision, allow_patterns=list(files), local_files_only=offline
            )
        except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
            cause = cause if offline else f"{type(error).__name__}: {str(error).splitlines()[0][:120]}"
            continue
        if all((Path(found) / file).exists() for file in files):
            return Path(found)
    raise InputError(
        f"The model {repository} could not be downloaded from huggingface.co ({cause}); check the name and the "
        "network, or copy the Hugging Face cache from a machine that has it and point HF_HOME at the copy."
    )


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
