"""Enough of Qdrant's HTTP API on a loopback port, answered by qdrant-client's local mode, and made to fail at will."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models


class Qdrant(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.local, self.version = f"http://127.0.0.1:{self.server_port}", QdrantClient(":memory:"), "1.16.0"
        self.failures, self.sizes = [], []  # statuses for the next requests; the bytes of each body so far
        self.awake, self.turn = threading.Event(), threading.Lock()
        self.awake.set()

    def answer(self, method, path, body):
        local = self.local
        match method, path:
            case "GET", ["collections"]:
                return local.get_collections()
            case "POST", ["collections", "aliases"]:
                return local.update_collection_aliases(models.ChangeAliasesOperation(**body).actions)
            case "GET", ["collections", name, "exists"]:
                return {"exists": local.collection_exists(name)}
            case "DELETE", ["collections", name]:
                return local.delete_collection(name)
            case "PUT", ["collections", name]:
                return local.create_collection(name, models.CreateCollection(**body).vectors)
            case "PUT", ["collections", name, "points"]:
                return local.upsert(name, models.PointsBatch(**body).batch)
            case "POST", ["collections", name, "points"]:
                return local.retrieve(name, body["ids"], False, body["with_vector"])
            case "POST", ["collections", name, "points", "count"]:
                return local.count(name)
            case "POST", ["collections", name, "points", "query"]:
                return local.query_batch_points(name, [models.QueryRequest(**body)])[0]
        raise NotImplementedError(path)


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        server.awake.wait()
        server.sizes.append(len(body))
        path = self.path.partition("?")[0].strip("/").split("/")
        with server.turn:
            if server.failures:
                status, answer = server.failures.pop(0), {}
            elif path == [""]:
                status, answer = 200, {"title": "qdrant", "version": server.version}
            elif "points" in path and not server.local.collection_exists(path[1]):
                status, answer = 404, {"status": {"error": f"Not found: Collection `{path[1]}` doesn't exist!"}}
            else:
                status, answer = 200, {"result": server.answer(self.command, path, json.loads(body or "{}"))}
        content = json.dumps(to_jsonable_python(answer)).encode()
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


@contextmanager
def mock_qdrant():
    with Qdrant() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()
