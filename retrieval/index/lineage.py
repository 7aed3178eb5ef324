"""Tells a picture that was saved again, as when its caption is edited, from another picture under the same name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from retrieval.catalog.items import Item, Picture
from retrieval.index.features import FeatureStore

_SAME = 0.99  # a cosine that the same pixels reach in every runtime
_AT_ONCE = 16_384


def with_first_keys(
    pictures: Mapping[str, Picture], before: Sequence[Item], features: FeatureStore
) -> dict[str, Picture]:
    """These pictures, each with the key under which its clicks and rules were first recorded, if that is another."""
    earlier = [item.pictures[0] for item in before if not item.named]
    first_keys = {own.key: own.first_key for own in earlier if own.first_key}
    known = {own.key for own in earlier}
    changed = [(old, new) for old in earlier if (new := pictures.get(old.id)) and new.key not in known]
    changed = [changed[at] for at in np.flatnonzero(~features.missing([old.key for old, _ in changed]))]
    for start in range(0, len(changed), _AT_ONCE):
        pairs = changed[start : start + _AT_ONCE]
        then, now = (features.get([own.key for own in side]).astype(np.float32) for side in zip(*pairs, strict=True))
        for (old, new), cosine in zip(pairs, (then * now).sum(axis=1), strict=True):
            if cosine >= _SAME:
                first_keys[new.key] = old.first_key or old.key
    return {
        name: replace(own, first_key=first_keys[own.key]) if own.key in first_keys else own
        for name, own in pictures.items()
    }
