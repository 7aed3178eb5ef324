"""A large byte-pair tokenizer takes a second to load. One text needs only the tokens that occur in it, so a process
that reads a query or two builds the tokenizer from just those, which it looks up in a database."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import tokenizers

_LARGE = 100_000  # tokens


def write_token_table(file: Path) -> None:
    """Write the database beside a tokenizer's file, if its tokens are always plain pieces of the text."""
    whole = json.loads(file.read_text("utf-8"))
    model, steps = whole["model"], {(whole[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer")}
    marked = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model["type"] != "BPE" or len(model["vocab"]) < _LARGE or marked or not steps <= {None, "Replace", "Split"}:
        return
    always = {token["content"] for token in whole["added_tokens"]} | {f"<0x{byte:02X}>" for byte in range(256)}
    vocabulary, merges = model["vocab"], dict[str, list[tuple[int, list[str]]]]()
    for rank, pair in enumerate(model["merges"]):
        merges.setdefault("".join(pair), []).append((rank, pair))
    model |= {"vocab": {token: vocabulary[token] for token in always & vocabulary.keys()}, "merges": []}
    with closing(sqlite3.connect(file.with_suffix(".sqlite"))) as database, database:
        database.execute("create table tokens (token blob primary key, id, merges) without rowid")
        rows = ((token.encode(), number, json.dumps(merges.get(token, []))) for token, number in vocabulary.items())
        database.executemany("insert into tokens values (?, ?, ?)", sorted(rows))
        database.execute(
            "create table rest as select ? as settings, ? as longest", (json.dumps(whole), max(map(len, vocabulary)))
        )


def lazy_tokenizer_for(text: str, file: Path) -> tokenizers.Tokenizer | None:
    """A tokenizer that reads this text as the whole one would, if there is a database."""
    if not file.with_suffix(".sqlite").exists():
        return None
    with closing(
        sqlite3.connect(f"{file.with_suffix('.sqlite').absolute().as_uri()}?immutable=1", uri=True)
    ) as database:
        settings, longest = database.execute("select * from rest").fetchone()
        normalizer = tokenizers.Tokenizer.from_str(settings).normalizer
        text = normalizer.normalize_str(text) if normalizer else text
        pieces = {text[start : start + size] for start in range(len(text)) for size in range(1, longest + 1)}
        found = [
            row
            for piece in pieces
            for row in database.execute("select * from tokens where token = ?", (piece.encode(),))
        ]
    whole = json.loads(settings)
    whole["model"]["vocab"] |= {token.decode(): number for token, number, _ in found}
    whole["model"]["merges"] = [
        pair for _, pair in sorted(merge for *_, merges in found for merge in json.loads(merges))
    ]
    return tokenizers.Tokenizer.from_str(json.dumps(whole))
