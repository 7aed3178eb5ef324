"""Errors that a user can act on. The command line prints them as one sentence."""


class InputError(Exception):
    """A mistake in a file, an option or a name; the message gives the place and the remedy."""

    exit_code = 2


class IndexBusy(InputError):
    """Another process is writing to the index."""

    exit_code = 3


class StoreDown(InputError):
    """The Qdrant server cannot be reached, or failed."""


class NotIndexed(InputError):
    """The index has no picture, item or variant of that name."""


class Damaged(InputError):
    def __init__(self, file: object, remedy: str = "run `clicksight rollback --catalog`") -> None:
        super().__init__(f"{file} is damaged; restore it from a backup, or {remedy}.")
