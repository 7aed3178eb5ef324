"""The journal under traffic without clicks, and erasure by a user who may only read it."""

import os
import tempfile
import time
from pathlib import Path

import pytest

from retrieval.events import journal as journals
from retrieval.events import retention
from retrieval.events.erasure import erase_older, erase_user
from retrieval.events.event import Search
from retrieval.events.journal import Journal, UnknownClick, editing
from retrieval.events.recorded import clicked_searches, journal_files
from retrieval.events.retention import thin, thinned_counts
from retrieval.index.generation import Generation


def search(number):
    return Search(f"query {number}", ["000.png", "001.png"], ["a", "b"], [1, 2], user=f"u{number}", total=number % 4)


@pytest.fixture
def traffic(index, monkeypatch):
    """The journal and the ids of 2,000 searches from two hours ago. Another server took a click on one in 100."""
    for module in (journals, retention):
        monkeypatch.setattr(module, "FILE_BYTES", 20_000)
    journal, other = Journal(index.folder.path), Journal(index.folder.path)
    ids = [journal.search(search(number)) for number in range(2000)]
    for search_id in ids[1::100]:
        other.click(search_id, "001.png")
    for order, name in enumerate(dict.fromkeys(search_id[:17] for search_id in ids)):
        os.utime(index.folder.path / f"clicks/{name}.jsonl", (time.time() - 7200 + order,) * 2)
    return journal, ids


def test_old_searches_without_a_click_make_room_and_are_counted(index, traffic):
    (journal, ids), at = traffic, index.folder.path

    def state():
        rows = sorted(row for part in clicked_searches(Generation.live(index.folder)) for row in part.rows())
        return rows, sum(file.stat().st_size for file in journal_files(at))

    (learned, size), most = state(), 100_000
    assert len(learned) == 40 and thin(at, size) == 0
    dropped = thin(at, most)
    assert state()[0] == learned and most / 2 < state()[1] < most < size / 5
    counts = list(filter(None, map(thinned_counts, journal_files(at))))
    assert sum(own["searches"] for own in counts) == dropped
    assert sum(own["unmatched"] for own in counts) == pytest.approx(dropped / 4, abs=10)

    journal.click(ids[1], "001.png", action="purchase")  # its line has moved
    journal.click(ids[-1], "001.png")
    with pytest.raises(UnknownClick, match="no longer kept"):
        journal.click(ids[0], "001.png")
    assert erase_user(at, "u1") == 3 and thin(at, most) == 0


def test_recent_searches_stay_and_erasure_is_not_raced(index, traffic):
    at = index.folder.path
    with editing(at):
        assert thin(at, 1) == 0
    for file in journal_files(at):
        file.touch()
    assert thin(at, 1) == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_erasing_nothing_takes_no_right_to_write():
    with tempfile.TemporaryDirectory() as folder:
        (at := Path(folder)).chmod(0o755)
        Journal(at).search(search(1))
        os.seteuid(54321)
        try:
            assert (erase_older(at, 30), erase_user(at, "someone else")) == (0, 0)
            with pytest.raises(PermissionError):
                erase_user(at, "u1")
        finally:
            os.seteuid(0)
        assert erase_user(at, "u1") == 1
