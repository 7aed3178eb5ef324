"""Finds a model's files, on this machine if they are here and else on the Hugging Face hub."""

import hashlib
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download

from retrieval.errors import InputError
from retrieval.progress import log

TOKENIZER, SENTENCE_WEIGHTS = "tokenizer.json", "model.safetensors"
SENTENCE_FILES = (
    *(SENTENCE_WEIGHTS, "config.json", "modules.json", "sentence_bert_config.json"),
    *(TOKENIZER, "tokenizer_config.json", "1_Pooling/config.json"),
)


def download(
    repository: str, files: tuple[str, ...], revision: str | None = None, optional: tuple[str, ...] = ()
) -> Path:
    """Return the folder that holds the files. Optional ones come along if there is anything to download."""
    cause = f"it has no {' or no '.join(files)}, and pickled weights are never loaded"
    for offline in (True, False):
        if not offline:
            log.info("Downloading %s of %s from huggingface.co; this happens once.", files[0], repository)
        wanted = [*files] if offline else [*files, *optional]
        try:
            found = snapshot_download(repository, revision=revision, allow_patterns=wanted, local_files_only=offline)
        except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
            cause = cause if offline else _cause(error)
            continue
        if all((Path(found) / file).exists() for file in files):
            return Path(found)
    raise _unavailable(repository, cause)


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remote_digest(repository: str, file: str, revision: str) -> str | None:
    """The `digest` of a large file, which the hub knows without sending it."""
    try:
        return get_hf_file_metadata(hf_hub_url(repository, file, revision=revision)).etag
    except Exception as error:
        raise _unavailable(repository, _cause(error)) from None


def _cause(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:120]}"


def _unavailable(repository: str, cause: str) -> InputError:
    return InputError(
        f"The model {repository} could not be downloaded from huggingface.co ({cause}); check the name and the "
        "network, or copy the Hugging Face cache from a machine that has it and point HF_HOME at the copy."
    )
