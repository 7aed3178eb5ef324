"""`index --ray`, on a Ray cluster of this machine's own."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Index
from retrieval.encoders.cluster import plan_workers
from tests.server import COMMAND, until
from tests.shop import draw


@pytest.fixture
def cluster():
    """Yield its address, its head's process, and the environment that keeps Ray on loopback and quiet."""
    pytest.importorskip("ray")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:  # socket paths must be short
        # Without this file, the head asks cloud metadata services where it runs, even with usage reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "disabled"}
        environment = os.environ | quiet | {"HOME": home, "RAY_TMPDIR": home}
        command = [
            Path(sys.executable).with_name("ray"),
            "start",
            "--head",
            "--block",
            f"--port={port}",
            "--num-cpus=2",
        ]
        command += ["--num-gpus=0", "--include-dashboard=false", "--object-store-memory=200000000"]
        head = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        try:
            until(lambda: list(Path(home).rglob("ray_current_cluster")))
            yield f"127.0.0.1:{port}", head, environment
        finally:
            for process in (*head.children(recursive=True), head):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def test_a_worker_killed_part_way_loses_no_picture(cluster, tiny, tmp_path):
    address, head, environment = cluster
    (tmp_path / "p").mkdir()
    random = np.random.default_rng(0)
    for n in range(1500):
        draw(f"#{n * 11111:06x}", "circle", random).save(tmp_path / f"p/{n}.png")
    (tmp_path / "p/broken.png").write_bytes(b"no picture")
    expected = Index.build(tmp_path / "p", tmp_path / "local", model=tiny)

    def working():
        for process in head.children(recursive=True):
            with suppress(psutil.Error):
                if any(".data" in mapped.path and "pictures" in mapped.path for mapped in process.memory_maps()):
                    return process
        return None

    command = [
        COMMAND,
        "index",
        tmp_path / "p",
        "--model",
        tiny,
        "--index",
        tmp_path / "index",
        "--ray",
        address,
        "--json",
    ]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as job:
        until(working, 120).kill()
        assert not list(tmp_path.glob("index/generations/*"))
        update = json.loads(job.communicate(timeout=180)[0])
    assert (update["encoded"], [item["id"] for item in update["skipped"]]) == (1500, ["broken.png"])
    names = [f"{n}.png" for n in range(1500)]
    ours, theirs = (
        np.array(list(map(index.searcher().feature_of, names))) for index in (Index.open(tmp_path / "index"), expected)
    )
    assert ours == pytest.approx(theirs, abs=1e-3)


@given(st.lists(st.tuples(st.integers(0, 128), st.integers(0, 8)), min_size=1, max_size=5))
def test_every_planned_worker_has_room_on_some_node(sizes):
    nodes = [{name: float(n) for name, n in (("CPU", cores), ("GPU", gpus)) if n} for cores, gpus in sizes]
    workers = plan_workers(nodes)
    if workers.gpus:
        assert workers.count == sum(gpus for _, gpus in sizes)
        assert all(gpus * workers.cores <= cores for cores, gpus in sizes)
    else:
        assert (workers.cores, workers.count) == (1, max(1, sum(cores for cores, _ in sizes)))
