"""Settings from environment variables."""

import os

from retrieval.errors import InputError


def count_from(variable: str) -> int | None:
    value = os.environ.get(variable)
    if value and not (value.isdecimal() and int(value)):
        raise InputError(f"{variable} is {value!r}; set it to a whole number from 1.")
    return int(value) if value else None
