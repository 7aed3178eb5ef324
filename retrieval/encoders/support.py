"""Which of open_clip's models can be backbones. A configuration shows that, before any weights are downloaded."""

from typing import Any

from retrieval.encoders.tokens import CLEANINGS
from retrieval.errors import InputError


def require_supported(name: str, model: dict[str, Any]) -> None:
    """`model` is open_clip's `model_cfg`."""
    if reason := _obstacle(model):
        raise InputError(f"{name} is not supported: {reason}; choose another backbone.")


def _obstacle(model: dict[str, Any]) -> str | None:
    pictures, text = model.get("vision_cfg"), model.get("text_cfg")
    if not (pictures and text) or "genlip_cfg" in model:
        return "it is not a pair of a picture tower and a text tower"
    if "naflex" in (pictures.get("timm_model_name") or ""):
        return "it reads pictures of varying shape (NaFlex)"
    if "nllb" in text.get("hf_tokenizer_name", ""):
        return "it must be told each text's language"
    for setting in ("tokenizer_type", "tokenizer_mode", "variable_text"):
        if text.get(setting):
            return f"it needs the text setting {setting}={text[setting]}"
    for setting, value in text.get("tokenizer_kwargs", {}).items():
        if not (setting == "strip_sep_token" or (setting == "clean" and value in CLEANINGS)):
            return f"it needs the tokenizer setting {setting}={value}"
    return None
