"""A web server and an S3 server on loopback, for tests to fetch pictures from."""

import hashlib
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest


class Site(ThreadingHTTPServer):
    """`files` maps a path to its bytes, or to a function that answers the request."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.headers, self.etags = {}, {}, True
        self.asked, self.downloads = Counter(), Counter()
        self.host = f"127.0.0.1:{self.server_port}"

    def url(self, path):
        return f"http://{self.host}/{path}"

    def handle_error(self, request, address):
        pass  # a client that hangs up


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.name = unquote(self.path[1:].partition("?")[0])
        self.server.asked[self.name] += 1
        content = self.server.files.get(self.name)
        if callable(content):
            content(self)
        else:
            self.reply(404) if content is None else self.picture(content)

    def picture(self, content):
        headers = self.server.headers | ({"ETag": f'"{hashlib.md5(content).hexdigest()}"'} if self.server.etags else {})
        pairs = (("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since"))
        if any(told in headers and headers[told] == self.headers[ask] for told, ask in pairs):
            return self.reply(304, headers=headers)
        self.server.downloads[self.name] += 1
        return self.reply(200, content, headers)

    def reply(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def website(tls=None):
    with Site() as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


@contextmanager
def s3():
    """Yield a client. The environment names only this server, and made-up credentials."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"ENDPOINT_URL": endpoint, "ENDPOINT_URL_S3": endpoint, "EC2_METADATA_DISABLED": "true"}
    settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    settings |= {"CONFIG_FILE": "/dev/null", "SHARED_CREDENTIALS_FILE": "/dev/null"}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("AWS_PROFILE", raising=False)
            for name, value in settings.items():
                patch.setenv(f"AWS_{name}", value)
            yield boto3.Session().client("s3")
    finally:
        server.stop()
