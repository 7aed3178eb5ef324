"""An index or a cache is shared by several Unix users: its owner, a server's, cron's and root.

So what is made in one does not depend on who makes it, or under which umask. It gets the owner and the group of the
folder that it lies in, and the permissions of the file that marks the index or the cache.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

INDEX_MARK, CACHE_MARK = "clicksight-index.json", "clicksight-cache.lock"


def share(paths: Iterable[Path], folder: Path) -> None:
    """Fit new files and folders, which lie below this folder, to it. Outside an index or a cache they stay as made."""
    marks = (above / name for above in (folder, *folder.absolute().parents) for name in (INDEX_MARK, CACHE_MARK))
    if (mark := next(filter(os.path.exists, marks), None)) is None:
        return
    like, mode = folder.stat(), mark.stat().st_mode & 0o666
    if mode & stat.S_IRGRP:
        mode |= like.st_mode & stat.S_IWGRP
    for path in paths:
        with suppress(OSError):  # some file systems have no owners
            _fit(path, like, mode)


def make_folder(folder: Path) -> None:
    """With any parents that it lacks."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        share([folder], folder.parent)


def make_file(file: Path) -> Path:
    """An empty one, unless it is there."""
    if not file.exists():
        make_folder(file.parent)
        with suppress(FileExistsError):
            file.touch(exist_ok=False)
            share([file], file.parent)
    return file


def shared_lock(file: Path, blocking: bool = True) -> BaseFileLock:
    """The system frees it when its holder ends, however that happens."""
    return FileLock(make_file(file), blocking=blocking)


def _fit(path: Path, like: os.stat_result, mode: int) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)  # root must not be led elsewhere by a link
    try:
        with suppress(PermissionError):  # only root gives files away, and only a member gives them to a group
            os.fchown(descriptor, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            mode |= (mode & 0o444) >> 2 | like.st_mode & stat.S_ISGID
        os.fchmod(descriptor, mode | stat.S_IRUSR | stat.S_IWUSR)
    finally:
        os.close(descriptor)
