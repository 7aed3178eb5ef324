"""Kills, interrupts, full disks and damage: the last generation answers, and the next run goes on."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from retrieval import Index, InputError
from retrieval.encoders.backbones import find_backbone, runtime_folder
from retrieval.encoders.encoder import CpuEncoder
from retrieval.files.keys import file_key
from retrieval.index.generation import Generation
from tests.server import serving
from tests.shop import QUICK, draw, ids
from training import train

# Forks a job for each line that it reads, and signals it at its Nth operation on files: moments that repeat exactly,
# and that crowd where the danger is. Torch and the rest are imported once, which is most of a short job's time.
SABOTEUR = """
import os, sys, traceback
import retrieval.index.features, retrieval.index.building, retrieval.index.stores.embedded
from retrieval.cli import main
exec(sys.argv[1])
retrieval.index.features._SAVE_EVERY = 0
for line in sys.stdin:
    moment, signal, *arguments = line.rstrip("\\n").split("\\t")
    if not (child := os.fork()):
        steps = 0
        def count(event, details):
            global steps
            drafting = event == "open" and "unfinished" in str(details[0])
            if drafting or event in ("os.rename", "os.remove", "os.mkdir", "os.link", "os.rmdir"):
                steps += 1
                steps == int(moment) and os.kill(os.getpid(), int(signal))
        sys.addaudithook(count)
        results, sys.stdout = sys.stdout, sys.stderr
        code = job(arguments)
        print(steps, end=" ", file=results, flush=True)
        os._exit(code or 0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
TRAINING = """
import training.job, torch._dynamo
from tests.shop import QUICK
def job(arguments):
    training.job.train(retrieval.Index.open(arguments[0]), arguments[1], out=arguments[2], settings=QUICK)
"""


@contextmanager
def saboteur(prelude="job = main", **environment):
    command, pipes = [sys.executable, "-c", SABOTEUR, prelude], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[2])} | environment
    with subprocess.Popen(command, text=True, env=environment, **pipes) as process:

        def attempt(moment, stop, *arguments):
            """Return the job's steps, if it finished, and its exit code."""
            print(moment, int(stop), *arguments, sep="\t", file=process.stdin, flush=True)
            return [int(word) for word in process.stdout.readline().split()]

        yield attempt


def moments(steps, count):
    """One from each stretch of the job."""
    seeded = random.Random(0)
    return sorted({1 + int((part + seeded.random()) * steps / count) for part in range(count)})


def copy_of(index, to):
    shutil.rmtree(to, ignore_errors=True)
    return Index.open(
        shutil.copytree(index.folder.path, to, copy_function=os.link, ignore=shutil.ignore_patterns("readers"))
    )


def everything(index):
    return ids(Index.open(index.folder.path).search("red ball", 1000))


def add_pictures(folder, count):
    for n in range(count):
        draw("navy", "circle", np.random.default_rng(n)).save(folder / f"new{n}.png")
    return [file_key(folder / f"new{n}.png") for n in range(count)]


@pytest.mark.parametrize(("stop", "count"), [(signal.SIGKILL, 30), (signal.SIGINT, 10)])
def test_index_stopped_at_any_moment(photos, tiny, tmp_path, stop, count):
    start = Index.build(photos, tmp_path / "start", model=tiny)
    for file in sorted(photos.iterdir())[:4]:  # so that the run has a generation to clear away, too
        file.unlink()
        start.update()
    keys, before, outcomes = add_pictures(photos, 20), everything(start), set()
    with saboteur() as attempt:
        whole = copy_of(start, tmp_path / "whole")
        steps, _ = attempt(0, stop, "index", "--index", whole.folder.path)
        after = everything(whole)
        for moment in [*moments(steps, count), steps - 3]:  # the last is after publishing, which is brief
            index = copy_of(start, tmp_path / "index")
            code = attempt(moment, stop, "index", "--index", index.folder.path)[-1]
            assert code in ((-stop,) if stop == signal.SIGKILL else (0, 130)) and everything(index) in (before, after)
            lacking = index.folder.picture_features(find_backbone(tiny)).missing(keys).sum()
            outcomes.add((everything(index) == after, 0 < lacking < 20))
            assert index.update().encoded == lacking and everything(index) == after and index.status()
    assert outcomes >= {(False, True), (True, False)}


def test_train_killed_at_any_moment(built, shop, trained, tmp_path):
    start = copy_of(trained[0], tmp_path / "start")
    start.rollback()
    start.folder.save(replace(start.folder.manifest(), rejected=[]))  # else `train` would decline the same data
    before, arguments = everything(start), (tmp_path / "index", shop.log, tmp_path / "out")
    with saboteur(TRAINING) as attempt:
        index = copy_of(start, tmp_path / "index")
        steps, _ = attempt(0, signal.SIGKILL, *arguments)
        after = everything(index)
        for moment in moments(steps * 0.95, 8):
            index = copy_of(start, tmp_path / "index")
            assert attempt(moment, signal.SIGKILL, *arguments) == [-signal.SIGKILL]
            assert everything(index) in (before, after) and index.update().encoded == 0
    train(index, shop.log, out=tmp_path / "out", settings=QUICK)
    assert set(everything(index)[:10]) == set(after[:10]) and after != before


def test_the_first_export_killed_at_any_moment(photos, tiny, tmp_path):
    prelude, command = (
        "import retrieval.encoders.export.towers, torch._dynamo; job = main",
        ["index", photos, "--model", tiny, "--index", tmp_path / "index"],
    )
    with saboteur(prelude, CLICKSIGHT_CACHE=str(tmp_path / "cache")) as attempt:
        for moment in (9, 14, 19, 25):
            assert attempt(moment, signal.SIGKILL, *command) == [-signal.SIGKILL]
        assert list((tmp_path / "cache").glob("*/.unfinished-*"))
        assert attempt(0, signal.SIGKILL, *command)[-1] == 0
    assert not list((tmp_path / "cache").glob("*/.unfinished-*"))
    assert everything(Index.open(tmp_path / "index")) == everything(Index.build(photos, tmp_path / "clean", model=tiny))


@pytest.fixture
def disk(tmp_path):
    """A real file system of 24 MB. tmpfs will not do: unlike a disk, it needs space to read a sparse file."""
    (folder := tmp_path / "disk").mkdir()
    script = 'truncate -s 24M "$0.img" && /sbin/mkfs.ext4 -q -m 0 "$0.img" && mount -o loop "$0.img" "$0"'
    if subprocess.run(["sh", "-c", script, folder]).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving):
    with (disk / "filler").open("ab", buffering=0) as file:
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while True:
                file.write(bytes(1024))
        file.truncate(max(0, file.tell() - leaving))


def test_a_full_disk(disk, photos, tiny):
    index = Index.build(photos, disk / "index", model=tiny)
    before, codes = everything(index), []
    add_pictures(photos, 3)
    with saboteur() as attempt:
        for leaving in (0, 2048, 8192, 40_000, 1_000_000):
            fill(disk, leaving)
            codes.append(attempt(0, 0, "index", "--index", index.folder.path)[-1])
            fill(disk, 0)
            assert attempt(0, 0, "search", "ball", "--index", index.folder.path)[-1] == 0
            assert everything(index) == before
    assert codes == [2] * 5
    (disk / "filler").unlink()
    assert index.update().pictures == 15


def test_a_server_on_a_full_disk_answers_but_acknowledges_no_click(disk, photos, tiny):
    with serving(Index.build(photos, disk / "index", model=tiny).folder.path) as server:
        first = server.search("ball")
        fill(disk, 0)
        answers = [server.search("ball") for _ in range(30)]
        assert answers[-1]["search_id"] is None and answers[-1]["hits"] == first["hits"]
        assert [server.click(first, first["hits"][0]["id"]).status_code for _ in range(9)][-1] == 503
        (disk / "filler").unlink()
        assert server.click(first, first["hits"][1]["id"]).status_code == 204


def damage(file, how):
    content = file.read_bytes()
    file.unlink()
    if how != "gone":
        file.write_bytes(
            content[: len(content) // 2] if how == "cut" else bytes(b ^ 0x55 for b in content[:99]) + content[99:]
        )


@pytest.mark.parametrize("how", ["gone", "cut", "scrambled"])
@pytest.mark.parametrize("name", ["chunk_0.mmap", "segment.json", "mutable_id_tracker.mappings"])
def test_a_damaged_shard_is_written_again(built, index, how, name):
    damage(next((index.folder.path / "shards").rglob(name)), how)
    assert ids(index.search("red circle")) == ids(built.search("red circle")) and index.searcher().vectors.lost
    index.update()
    assert index.search("red circle") == built.search("red circle") and not index.searcher().vectors.lost


def test_a_damaged_runtime_is_exported_again(tiny, monkeypatch, tmp_path):
    backbone = find_backbone(tiny)
    before, folder = CpuEncoder(backbone).texts(["dog"]), runtime_folder(backbone)
    monkeypatch.setenv("CLICKSIGHT_CACHE", str(tmp_path))
    damage(shutil.copytree(folder, tmp_path / folder.parent.name / folder.name) / "texts.data", "scrambled")
    assert CpuEncoder(backbone).texts(["dog"]) == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("name", ["generation.json", "catalog.safetensors", "version.json"])
def test_a_damaged_generation_is_named_blocks_no_takedown_and_can_be_rolled_back(photos, tiny, tmp_path, name):
    index = Index.build(photos, tmp_path / "index", model=tiny)
    add_pictures(photos, 1)
    live = Generation(index.folder, index.update().generation)
    damage((live.path if name == "generation.json" else index.folder.catalog_path(live.record.catalog)) / name, "cut")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        index.search(like="000.png")
    assert index.remove("030.png").removed == ["030.png"]
    index.rollback(catalog=True)
    assert index.update().pictures == len(everything(index)) == 12
