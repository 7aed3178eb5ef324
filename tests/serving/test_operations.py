"""A server among stalled clients, other Unix users, and an index that it cannot follow."""

import os
import resource
import shutil
import socket
import stat
from contextlib import ExitStack, contextmanager

import pytest

from retrieval import Index
from retrieval.events.event import Search
from retrieval.events.journal import Journal
from retrieval.files.durable import write_json
from retrieval.serving import limits
from tests import server as servers
from tests.server import serving, until

OWNER, GROUP = 54321, 54322
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for several users")


@contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def test_stalled_clients_hold_up_nobody(built, shop, tmp_path, monkeypatch):
    """With the usual limit of 1,024 open files, which the server may not raise."""
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -n 1024 && exec "{servers.COMMAND}" "$@"\n')
    limited.chmod(0o755)
    monkeypatch.setattr(servers, "COMMAND", limited)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    head = "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n{{"
    stalls = {head.format("/clicks"): limits.REQUESTS + 9, head.format("/search"): 99, "": 1050, "GET / HT": 1050}
    with serving(shutil.copytree(built.folder.path, tmp_path / "index")) as server:
        for sent, count in stalls.items():
            with ExitStack() as stack:
                for _ in range(count):
                    client = stack.enter_context(socket.create_connection(("127.0.0.1", server.base_url.port)))
                    client.sendall(sent.encode())
                fresh = servers.Server(server.url, server.process, server.log)
                with fresh:
                    answer = fresh.search("red circle")
                    assert fresh.click(answer, answer["hits"][0]["id"]).status_code == 204
                    assert fresh.post("/search", content=(shop.pictures / "000.png").read_bytes()).status_code == 200


def test_two_servers_on_a_restored_index_show_when_they_cannot_follow_it(built, tmp_path):
    at = shutil.copytree(built.folder.path, tmp_path / "index", ignore=shutil.ignore_patterns("shards", "readers"))
    with serving(at) as first, serving(at) as second:
        best = first.ids("red circle")[0]
        assert second.ids("red circle")[0] == best and first.get("/healthz").json()["status"] == "vectors-lost"
        Index.open(at).update()
        until(lambda: {own.get("/healthz").json()["status"] for own in (first, second)} == {"ready"})

        manifest = (at / "clicksight-index.json").read_text()
        Index.open(at).remove(best)
        (at / "clicksight-index.json").write_text("{")
        until(lambda: first.get("/healthz").status_code == 503)
        assert first.get("/healthz").json()["status"] == "stale"
        assert "clicksight_healthy 0" in first.get("/metrics").text
        assert best not in first.ids("red circle") and "is damaged" in first.log()
        (at / "clicksight-index.json").write_text(manifest)
        until(lambda: first.get("/healthz").status_code == 200)


@as_root
@pytest.mark.parametrize(("mask", "folder_mode", "file_mode"), [(0o022, 0o755, 0o644), (0o007, 0o2770, 0o660)])
def test_what_root_makes_under_umask_077_is_the_owners(photos, tiny, tmp_path, run, mask, folder_mode, file_mode):
    (at := tmp_path / "index").mkdir()
    os.chown(at, OWNER, GROUP)
    at.chmod(folder_mode)
    with umask(mask):
        index = Index.build(photos, at, model=tiny)
    first, second, *_ = sorted(photos.iterdir())
    with umask(0o077):
        index.remove(first.name)
        index.put_picture("new.png", second.read_bytes() + b"new")
        second.unlink()
        assert run("index", "--index", at)[0] == 0 and index.search("red")
        Journal(at).search(Search("red", [], [], [], user="a"))
        assert run("clicks", "erase", "--user", "a", "--index", at)[0] == 0
        assert run("clicks", "export", "--out", tmp_path / "log.csv", "--index", at)[0] == 0
    for path in (path for path in at.rglob("*") if not path.parent.is_relative_to(at / "readers")):
        status, mode = path.stat(), folder_mode if path.is_dir() else file_mode
        assert (path, status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (path, OWNER, GROUP, mode)
    assert stat.S_IMODE((tmp_path / "log.csv").stat().st_mode) == 0o600  # it is not in the index


def test_a_private_index_stays_private(photos, tiny, tmp_path):
    (at := tmp_path / "index").mkdir(0o755)
    with umask(0o077):
        Index.build(photos, at, model=tiny)
    with umask(0):
        write_json(at / "new/file.json", 1)
    assert not [path for path in (at / "new", at / "new/file.json") if path.stat().st_mode & 0o077]
