"""A backbone's tokenizer, in the library that serving uses, and the check that it reads texts as open_clip's does."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tokenizers
from open_clip.tokenizer import HFTokenizer, SimpleTokenizer
from tokenizers import models, pre_tokenizers, processors

from retrieval.encoders.samples import joined_probes, probe_texts
from retrieval.encoders.tokens import Tokenising, Tokenizer

SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")  # beside a tokenizer, if at all
_AWKWARD = ["MEN'S t_shirt,  50% off!", "Café &amp; crème", "🐕", "KX-240"]


def read_tokenizer(text: dict[str, Any], file: Path | None) -> tuple[tokenizers.Tokenizer, Tokenising]:
    """`text` is open_clip's `text_cfg`. Without a file, the tokenizer is CLIP's own."""
    context, options = text.get("context_length", 77), text.get("tokenizer_kwargs", {})
    if file is None:
        return _clip_tokenizer(), Tokenising(context, options.get("clean", "lower"), 0, padded=True)
    tokenizer = tokenizers.Tokenizer.from_file(str(file))
    pad = _special_id(tokenizer, file, "pad_token", "<pad>", "[PAD]") or 0
    if options.get("strip_sep_token"):
        _replace_mark(tokenizer, _special_id(tokenizer, file, "sep_token", "[SEP]"), pad)
    return tokenizer, Tokenising(context, options.get("clean", "whitespace"), pad, padded=True)


def misread_text(text: dict[str, Any], file: Path | None) -> str | None:
    """A sample text whose tokens are not those that open_clip gives the tower, if there is one."""
    (tokenizer, settings), options = read_tokenizer(text, file), text.get("tokenizer_kwargs", {})
    if file is None:
        stock = SimpleTokenizer(context_length=settings.context, **options)
    else:
        stock = HFTokenizer(str(file.parent), settings.context, **options, trust_remote_code=False)
        stock.tokenizer.pad_token = stock.tokenizer.pad_token or tokenizer.id_to_token(settings.pad)
    texts = [*_AWKWARD, *joined_probes(0, 100), " ".join(probe_texts())]
    with TemporaryDirectory() as folder:
        tokenizer.save(saved := f"{folder}/tokenizer.json", pretty=False)
        differs = (Tokenizer(Path(saved), settings)(texts) != stock(texts).numpy()).any(axis=1)
    return texts[differs.argmax()] if differs.any() else None


def _special_id(tokenizer: tokenizers.Tokenizer, file: Path, role: str, *usual: str) -> int | None:
    """The token that the settings beside the file give this role, or else the first of its usual spellings."""
    beside = [file.with_name(name) for name in SETTINGS_FILES]
    named = [json.loads(path.read_text("utf-8")).get(role) for path in beside if path.exists()]
    tokens = [token["content"] if isinstance(token, dict) else token for token in named]
    tokens += [(tokenizer.padding or {}).get(role), *usual]
    return next((found for token in tokens if token and (found := tokenizer.token_to_id(token)) is not None), None)


def _replace_mark(tokenizer: tokenizers.Tokenizer, old: int | None, new: int) -> None:
    """Change one of the tokens that are put around every text."""
    tokenizer.no_padding()
    sample = tokenizer.encode("a")
    ids = [new if token == old else token for token in sample.ids]
    pieces = [f"mark{token}" if mark else "$A" for token, mark in zip(ids, sample.special_tokens_mask, strict=True)]
    tokenizer.post_processor = processors.TemplateProcessing(
        list(dict.fromkeys(pieces)), special_tokens=[(f"mark{token}", token) for token in set(ids)]
    )


def _clip_tokenizer() -> tokenizers.Tokenizer:
    """CLIP's byte-pair tokenizer, from open_clip's vocabulary, in the library that serving uses."""
    own = SimpleTokenizer()
    tokenizer = tokenizers.Tokenizer(models.BPE(own.encoder, list(own.bpe_ranks), end_of_word_suffix="</w>"))
    words = tokenizers.Regex(r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(words, "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        "start $A end", special_tokens=[("start", own.sot_token_id), ("end", own.eot_token_id)]
    )
    return tokenizer
