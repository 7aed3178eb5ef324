"""Keyword items to vocabularies, a held-out part, and batches."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from retrieval.errors import InputError
from retrieval.keywords.items import Item, keyword_key

FEW = 50  # keywords in a language
_HELD_OUT, _MOST_HELD_OUT = 0.08, 400  # a share of the items; and items for each language, on average
_ENOUGH_GROUPS = 25


@dataclass(frozen=True)
class LanguageCounts:
    """Distinct keywords: how many were kept, and how many each filter dropped."""

    items: int
    kept: int
    too_rare: int
    one_creator: int
    past_top: int


@dataclass(frozen=True)
class Dropped:
    """Items."""

    untrusted: int
    without_words: int
    without_keywords: int  # none of theirs is left


@dataclass(frozen=True)
class KeywordSet:
    items: list[Item]  # their keywords are keys of the vocabulary
    vocabularies: dict[str, dict[str, str]]  # by language, largest first: each key's commonest spelling
    languages: dict[str, LanguageCounts]
    dropped: Dropped
    advice: list[str]


def keyword_set(items: Sequence[Item], creators: Collection[str] | None, min_count: int, top: int) -> KeywordSet:
    """Keep trusted creators' items and, in each language, the commonest keywords that are not one creator's alone."""
    if min_count < 1 or top < 1:
        raise InputError("--min-count and --top must be 1 or more.")
    wanted = None if creators is None else set(map(keyword_key, creators))
    trusted = [item for item in items if wanted is None or keyword_key(item.creator or "") in wanted]
    if not trusted:
        raise InputError("No item is by one of the trusted creators; check --creators against the `creator` column.")
    by_language = defaultdict(list)
    for item in trusted:
        if item.words:
            by_language[item.language or ""].append(item)
    kept, vocabularies, counts = list[Item](), {}, {}
    for language, own in sorted(by_language.items(), key=lambda pair: -len(pair[1])):
        vocabulary, counts[language] = _vocabulary(own, min_count, top)
        if vocabulary:
            vocabularies[language] = vocabulary
        labels = (sorted(vocabulary.keys() & map(keyword_key, item.keywords)) for item in own)
        kept += [replace(item, keywords=keys) for item, keys in zip(own, labels, strict=True) if keys]
    worded = sum(map(len, by_language.values()))
    dropped = Dropped(len(items) - len(trusted), len(trusted) - worded, worded - len(kept))
    advice = [_advice(code, own, min_count, dropped) for code, own in counts.items() if own.kept < FEW]
    if not kept:
        raise InputError(advice[0] if advice else "No item has a title or a text; fill them in.")
    return KeywordSet(kept, vocabularies, counts, dropped, advice)


def hold_out(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Return items to train on and to validate on.

    A creator's items stay together, as do those with one id (translations) or one title: each gives the others away.
    """
    for names in ([i.creator for i in items], [i.id for i in items], [keyword_key(i.words) for i in items]):
        groups = [name or keyword_key(item.words) for name, item in zip(names, items, strict=True)]
        if len(set(filter(None, names))) >= _ENOUGH_GROUPS:
            break
    languages = len({item.language for item in items})
    room = budget = max(1, min(round(_HELD_OUT * len(items)), _MOST_HELD_OUT * languages))
    sizes, chosen = Counter(groups), set()
    for group in sorted(sizes, key=lambda name: hashlib.sha256(name.encode()).digest()):
        if sizes[group] <= room and (sizes[group] <= max(languages, budget / 10) or len(sizes) < _ENOUGH_GROUPS):
            chosen.add(group)
            room -= sizes[group]
    chosen = chosen or {min(sizes, key=sizes.__getitem__)}
    if len(chosen) == len(sizes):
        raise InputError("The items are too few to hold any out for validation; give more, with different titles.")
    parts: tuple[list[Item], list[Item]] = [], []
    for item, group in zip(items, groups, strict=True):
        parts[group in chosen].append(item)
    return parts


@dataclass(frozen=True)
class KeywordBatch:
    texts: list[str]
    keywords: list[str]  # all that its items have, each once
    labels: np.ndarray  # bool [texts, keywords]


def one_pass(
    items: Sequence[Item], size: int, random: np.random.Generator, mixed: bool = False
) -> Iterator[KeywordBatch]:
    """Each batch has one language, so that a keyword's translation is never a negative; their order is random."""
    pools = defaultdict(list)
    for row in random.permutation(len(items)):
        pools[None if mixed else items[row].language].append(row)
    batches = [rows for pool in pools.values() for rows in np.array_split(pool, -(-len(pool) // size))]
    for number in random.permutation(len(batches)):
        own = [items[row] for row in batches[number]]
        keywords = sorted({key for item in own for key in item.keywords})
        labels = np.array([np.isin(keywords, item.keywords) for item in own])
        yield KeywordBatch([item.words for item in own], keywords, labels)


def _vocabulary(items: list[Item], min_count: int, top: int) -> tuple[dict[str, str], LanguageCounts]:
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    creators: defaultdict[str, set[object]] = defaultdict(set)
    for row, item in enumerate(items):
        for key, keyword in {keyword_key(keyword): keyword for keyword in item.keywords}.items():
            spellings[key][keyword] += 1
            if len(creators[key]) < 2:
                creators[key].add(keyword_key(item.creator) if item.creator else row)  # unnamed ones count as different
    common = [key for key, uses in spellings.items() if uses.total() >= min_count]
    named = any(item.creator for item in items)
    shared = [key for key in common if len(creators[key]) > 1 or not named]
    best = sorted(shared, key=lambda key: (-spellings[key].total(), key))[:top]
    counts = len(best), len(spellings) - len(common), len(common) - len(shared), len(shared) - len(best)
    return {key: spellings[key].most_common(1)[0][0] for key in best}, LanguageCounts(len(items), *counts)


def _advice(language: str, counts: LanguageCounts, min_count: int, dropped: Dropped) -> str:
    if counts.past_top:
        remedy = "raise --top"
    elif dropped.untrusted > counts.items:
        remedy = f"trust more --creators, or lower --min-count from {min_count}"
    elif counts.too_rare > counts.one_creator:
        remedy = f"lower --min-count from {min_count}, which drops {counts.too_rare:,}"
    elif counts.one_creator:
        remedy = f"{counts.one_creator:,} have one creator only, so add others' items or leave out the `creator` column"
    else:
        remedy = "no setting drops any, so add items"
    return f"Only {counts.kept} keywords are left in {language!r}; {remedy}."
