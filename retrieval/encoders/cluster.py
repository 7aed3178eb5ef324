"""Spreads decoding and encoding over a Ray cluster. Its workers run the same encoder that one machine would."""

import logging
import os
import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Any

import numpy as np

from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import CpuEncoder, bulk_encoder
from retrieval.errors import InputError
from retrieval.files.pictures import Source, Unreadable

_PICTURES_A_JOB = 200_000  # so that Ray's bookkeeping stays small however many there are
_BLOCK = {"cpu": 16, "cuda": 1024}  # pictures; a few seconds of work, which a worker that dies loses
_CORES_A_GPU = 16  # at most, to decode for it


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

        context, cluster = ray.data.DataContext.get_current(), ray.cluster_resources()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        gpus, cores = int(cluster.get("GPU", 0)), int(cluster.get("CPU", 1))
        device, threads = ("cuda", max(1, min(_CORES_A_GPU, cores // gpus))) if gpus else ("cpu", 1)
        blocks = -(-len(paths) // _BLOCK[device])
        encoded = ray.data.from_items(paths, override_num_blocks=blocks).map_batches(
            _Worker,
            fn_constructor_args=(self.backbone,),
            batch_size=_BLOCK[device],
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=min(blocks, gpus or cores), max_size=blocks),
            num_cpus=threads,
            num_gpus=min(gpus, 1),
            runtime_env={"env_vars": {"CLICKSIGHT_THREADS": str(threads), "CLICKSIGHT_DEVICE": device}},
        )
        return encoded.iter_batches(batch_size=None)


class _Worker:
    def __init__(self, backbone: Backbone) -> None:
        self._encoder = bulk_encoder(backbone)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        results, nothing = (
            list(self._encoder.pictures(batch["item"].tolist())),
            np.zeros(self._encoder.backbone.dimensions, np.float32),
        )
        return {
            "feature": np.stack([nothing if isinstance(result, Unreadable) else result for result in results]),
            "problem": [str(result) if isinstance(result, Unreadable) else "" for result in results],
        }
