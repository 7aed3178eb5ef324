"""Runs `clicksight serve` as a user would, on a free loopback port."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

COMMAND = Path(sys.executable).with_name("clicksight")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Server(httpx.Client):
    def __init__(self, url, process, log):
        super().__init__(base_url=url, timeout=60, trust_env=False)
        self.url, self.process, self.log = url, process, log

    def search(self, q="", **more):
        return self.get("/search", params={"q": q} | more).raise_for_status().json()

    def ids(self, q="", **more):
        return [hit["id"] for hit in self.search(q, **more)["hits"]]

    def click(self, answer, picture):
        return self.post("/clicks", json={"search_id": answer["search_id"], "id": picture})

    def reaches(self, generation):
        until(lambda: self.get("/healthz").json()["generation"] == generation)


@contextmanager
def serving(at, *options, port=0, **environment):
    with tempfile.NamedTemporaryFile() as log:
        command = [COMMAND, "serve", "--index", at, "--port", str(port), *map(str, options)]
        process, said = subprocess.Popen(command, stderr=log, env=os.environ | environment), Path(log.name).read_text
        try:
            found = until(lambda: re.search(r"(http://\S+)/ ", said()) or process.poll() is not None, 300)
            assert process.poll() is None, said()
            with Server(found[1], process, said) as server:
                yield server
            assert "Traceback" not in said(), said()
        finally:
            process.kill()
            process.wait()
