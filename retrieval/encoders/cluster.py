"""Spreads decoding and encoding over a Ray cluster. Its workers run the same encoder that one machine would."""

import logging
import os
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrieval.encoders.cpu import CpuEncoder
from retrieval.encoders.description import Backbone
from retrieval.encoders.devices import local_encoder
from retrieval.errors import InputError
from retrieval.files.pictures import Source, Unreadable

_PICTURES_A_JOB = 200_000  # so that Ray's bookkeeping stays small however many there are
_CORES_A_GPU = 16  # at most, to decode for it


@dataclass(frozen=True)
class Workers:
    count: int
    cores: int  # for each
    gpus: int  # for each
    block: int  # pictures; a few seconds of work, which a worker that dies loses


def plan_workers(nodes: Sequence[Mapping[str, float]]) -> Workers:
    """Ray's workers all ask for the same, and each lives on one node, so they ask for what every GPU's node has."""
    if with_gpus := [node for node in nodes if node.get("GPU", 0) >= 1]:
        cores = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
        return Workers(sum(int(node["GPU"]) for node in with_gpus), min(cores, _CORES_A_GPU), gpus=1, block=1024)
    return Workers(max(1, sum(int(node.get("CPU", 0)) for node in nodes)), cores=1, gpus=0, block=16)


class ClusterEncoder(CpuEncoder):
    """Only pictures go to the cluster, by path; their features come back to this process, which alone stores them."""

    def __init__(self, backbone: Backbone, address: str) -> None:
        super().__init__(backbone)
        if address == "local":  # Ray would start a cluster, whose head asks cloud metadata services where it runs
            raise InputError("--ray needs a running cluster; give its address, or `auto`.")
        self._address = address

    def pictures(
        self, items: Sequence[Source], most_pixels: int | None = None
    ) -> Generator[np.ndarray | Unreadable, None, None]:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray.data
        except ImportError:
            raise InputError('--ray needs Ray; in the clone, run `pip install ".[ray]"`.') from None
        try:
            with redirect_stdout(sys.stderr), ExitStack() as connection:  # Ray prints there when a worker dies
                if not ray.is_initialized():
                    connection.enter_context(ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False))
                for start in range(0, len(items), _PICTURES_A_JOB):
                    for batch in self._encoded(list(map(str, items[start : start + _PICTURES_A_JOB]))):
                        for feature, problem in zip(batch["feature"], batch["problem"], strict=True):
                            yield Unreadable(problem) if problem else np.array(feature)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            cause = str(error).strip().splitlines()[-1][:200]
            raise InputError(
                f"The Ray cluster at {self._address} failed ({cause}); check it, and run again to go on from here."
            ) from error

    def _encoded(self, paths: list[str]) -> Any:
        import ray.data

        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        workers = plan_workers([node["Resources"] for node in ray.nodes() if node["Alive"]])
        blocks = -(-len(paths) // workers.block)
        # A worker with a GPU chooses its own device, so that one with too old a GPU uses its cores.
        settings = {
            "CLICKSIGHT_THREADS": str(max(1, workers.cores)),
            "CLICKSIGHT_DEVICE": "" if workers.gpus else "cpu",
        }
        encoded = ray.data.from_items(paths, override_num_blocks=blocks).map_batches(
            _Worker,
            fn_constructor_args=(self.backbone,),
            batch_size=workers.block,
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=min(blocks, workers.count), max_size=blocks),
            num_cpus=workers.cores,
            num_gpus=workers.gpus,
            runtime_env={"env_vars": settings},
        )
        return encoded.iter_batches(batch_size=None)


class _Worker:
    def __init__(self, backbone: Backbone) -> None:
        self._encoder = local_encoder(backbone)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        results, nothing = (
            list(self._encoder.pictures(batch["item"].tolist())),
            np.zeros(self._encoder.backbone.dimensions, np.float32),
        )
        return {
            "feature": np.stack([nothing if isinstance(result, Unreadable) else result for result in results]),
            "problem": [str(result) if isinstance(result, Unreadable) else "" for result in results],
        }
