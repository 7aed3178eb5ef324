"""Who may talk to the server, directly and through a real reverse proxy, and how it behaves when pressed."""

import asyncio
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from retrieval.serving import limits
from tests.server import serving, until

KEY = {"authorization": "Bearer sesame"}
SHOP = "https://shop.example"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port};
        location /find/ {{ proxy_pass {url}; proxy_set_header Host $http_host; client_max_body_size 20m; }}
        location /stripped/ {{ proxy_pass {url}/; proxy_set_header Host $host; }}
    }}
}}
"""


@contextmanager
def proxy(server, folder):
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(port=port, url=server.url))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            until((folder / "nginx.pid").exists)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def locked(store_front):
    options = ["--allow-host", "Search.Example", "--allow-origin", f"{SHOP}/", "--root-path", "find/"]
    with serving(store_front.folder.path, *options, CLICKSIGHT_API_KEY="sesame") as server:
        yield server


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "CLICKSIGHT_API_KEY"),
        (["--host", ""], "CLICKSIGHT_API_KEY"),
        (["--port", "70000"], "another --host or --port"),
        (["--allow-origin", "*"], "not an origin"),
        (["--allow-host", "https://a.example"], "not a host name"),
        (["--port", "0", "--field", "size"], "no field 'size'"),
    ],
)
def test_an_unsafe_or_mistaken_start_is_refused(run, index, options, message):
    code, _, said = run("serve", "--index", index.folder.path, *options)
    assert code == 2 and message in said


def test_a_port_in_use_is_named(run, index, server):
    assert "already in use" in run("serve", "--index", index.folder.path, "--port", server.base_url.port)[2]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "localhost", "origin": "http://localhost"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example"}, 403),
        ({"host": "other.example", "x-forwarded-host": "localhost"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "referer": "https://other.example/page"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused_by_default(server, headers, status):
    response = server.get("/thumbnails/000.png", headers=headers)
    assert response.status_code == status and "access-control-allow-origin" not in response.headers


def test_everything_about_the_index_needs_the_key(locked):
    private = ["/search?q=a", "/about", "/metrics", "/openapi.json", "/thumbnails/000.png", "/find/pictures/000.png"]
    for wrong in ({}, {"authorization": "Bearer sesam"}, {"authorization": "Bearer é".encode()}):
        assert {locked.get(path, headers=wrong).status_code for path in private} == {401}
        assert {locked.post(path, headers=wrong).status_code for path in ("/search", "/clicks", "/keywords")} == {401}
    assert {locked.get(path, headers=KEY).status_code for path in private} == {200}
    assert {locked.get(path).status_code for path in ("/", "/find/", "/page/main.js", "/healthz")} == {200}


def test_an_allowed_site_may_call_it(locked):
    asking = locked.options("/clicks", headers={"origin": SHOP, "access-control-request-method": "POST"})
    answer = locked.get("/search?q=a", headers=KEY | {"origin": SHOP})
    assert [r.raise_for_status().headers["access-control-allow-origin"] for r in (asking, answer)] == [SHOP] * 2
    embedded = {"sec-fetch-site": "cross-site", "referer": f"{SHOP}/shirts"}
    assert locked.get("/thumbnails/000.png", headers=KEY | embedded).status_code == 200


@pytest.mark.parametrize("path", ["find", "stripped"])
def test_behind_nginx(locked, tmp_path, path):
    headers = KEY | {"host": "search.example:8443", "origin": "https://search.example:8443"}
    with (
        proxy(locked, tmp_path) as url,
        httpx.Client(base_url=f"{url}/{path}", headers=headers, trust_env=False) as site,
    ):
        answer = site.get("search?q=red").json()
        click = {"search_id": answer["search_id"], "id": answer["hits"][0]["id"]}
        assert site.post("clicks", json=click).status_code == 204
        assert site.get("openapi.json").json()["servers"] == [{"url": "/find"}]
        for wrong in ({"host": "other.example"}, {"origin": "https://other.example"}):
            assert site.get("search?q=red", headers=wrong).status_code == 403


def half_an_upload(server, content, sent=10):
    connection = socket.create_connection(("127.0.0.1", server.base_url.port))
    head = f"POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    connection.sendall(head.encode() + content[:sent])
    return connection


def test_overload_is_refused_and_passes(index, shop):
    large, picture = bytes(limits.UPLOAD_BYTES), (shop.pictures / "000.png").read_bytes() + bytes(limits.BODY_BYTES)

    async def flood(url):
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60, limits=httpx.Limits()) as client:
            return await asyncio.gather(*(client.get(f"/search?q=ball {n}&offset=300") for n in range(200)))

    with serving(index.folder.path, CLICKSIGHT_THREADS="1") as server:
        with ExitStack() as stack:
            for _ in range(limits.UPLOADS):
                stack.enter_context(half_an_upload(server, large, len(large) - 1))
            until(lambda: server.post("/search", content=picture).status_code == 503)
            assert server.ids("red")
        until(lambda: server.post("/search", content=picture).status_code == 200)
        answers = {(r.status_code, r.headers.get("retry-after")) for r in asyncio.run(flood(server.url))}
        assert answers == {(200, None), (503, "1")} and server.ids("blue")


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nA: " + b"a" * limits.HEAD_BYTES)
        assert connection.recv(12)[-3:] in (b"400", b"431")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_request_under_way_is_answered_before_stopping(index, shop, stop):
    picture = (shop.pictures / "000.png").read_bytes()

    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.base_url.port))

    with serving(index.folder.path) as server, half_an_upload(server, picture) as connection:
        server.search("the upload has been seen by now")
        server.process.send_signal(stop)
        until(refuses)
        connection.sendall(picture[10:])
        assert connection.recv(12) == b"HTTP/1.1 200" and server.process.wait(30) == 0
