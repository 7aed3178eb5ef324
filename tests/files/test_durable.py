import errno
import fcntl
import os

import pytest

from retrieval.files.durable import write_json


@pytest.mark.parametrize("offered", [True, False])
def test_on_macos_a_write_reaches_the_disk_itself_where_it_can(tmp_path, monkeypatch, offered):
    calls = []

    def control(descriptor, command):
        if not offered:
            raise OSError(errno.ENOTSUP, "a network share")
        calls.append(command)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    write_json(tmp_path / "file.json", 1)
    assert calls == [51 if offered else "fsync"] * 2  # the file, and then its folder
