"""What the benchmarks share: their arguments, scratch indexes, and the installed command."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retrieval.index.folder import IndexFolder
from tests.server import COMMAND

# A child's peak memory starts at its parent's, so a small process stands between the benchmark and the command.
_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Run:
    output: dict
    seconds: float
    gigabytes: float


def clicksight(*arguments):
    """Run the command as a user would, with default settings."""
    return measured(COMMAND, *arguments, "--json")


def measured(*command):
    """Run a program that prints one line of JSON."""
    started = time.perf_counter()
    command = [sys.executable, "-c", _MEASURING, *map(str, command)]
    output, peak = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    seconds = time.perf_counter() - started
    return Run(json.loads(output), seconds, int(peak) / (1e9 if sys.platform == "darwin" else 1e6))


@dataclass
class Workspace:
    data: Path
    kept: Path  # features and models, which later runs use again
    scratch: Path

    def index(self, pictures, *options):
        """A new index. All share their features, so each picture and text is encoded once."""
        at = IndexFolder.create(Path(tempfile.mkdtemp(dir=self.scratch))).path
        (self.kept / "features").mkdir(parents=True, exist_ok=True)
        (at / "features").symlink_to(self.kept / "features")
        clicksight("index", self.data / pictures, "--index", at, *options)
        return at

    def fashion(self, name, titles, *options):
        """The other columns are left out: queries were graded by them."""
        catalog = self.scratch / f"{name}-titles.csv"
        pl.read_csv(self.data / f"fashion/{name}.csv").select("image", "title").write_csv(catalog)
        return self.index(f"fashion/{name}", *["--catalog", catalog] * titles, *options)

    def train(self, name, at, *options):
        """Return the folder of the model that won."""
        report = clicksight("train", "--index", at, "--out", self.kept / name, *options).output
        show(f"train {name}", published=report["published"], reason=report["reason"], **report["chosen"])
        return self.kept / name

    def compare(self, label, at, file, metric="ndcg@10"):
        """Print the index's figure beside the untrained model's."""
        result = clicksight("eval", self.data / file, "--index", at, "--against", "untrained").output
        (untrained,) = result["against"]
        gain = untrained["gain"][metric]
        show(
            label,
            metric=metric,
            trained=result[metric],
            untrained=untrained[metric],
            low=gain["low"],
            high=gain["high"],
        )
        return result


def show(label, **figures):
    print(
        f"{label}:",
        ", ".join(f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in figures.items()),
        flush=True,
    )


def main(*benchmarks):
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("data", type=Path, help="the folder with flickr8k/, fashion/ and keywords/")
    parser.add_argument("--work", type=Path, required=True, help="a folder for features and models, kept between runs")
    parser.add_argument("--only", nargs="+", choices=known, default=known)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=arguments.work.absolute()))
    try:
        for name in arguments.only:
            known[name](Workspace(arguments.data.absolute(), arguments.work.absolute(), scratch))
    finally:
        shutil.rmtree(scratch)
