"""One suite for every source of pictures, then what only the web and buckets can do wrong."""

import gzip
import io
import ssl
import threading
import time
import uuid

import httpcore
import numpy as np
import pytest
import trustme
from PIL import Image

from retrieval.catalog.sources import addresses, downloads, local
from retrieval.catalog.sources.addresses import allowed_host, is_public
from retrieval.catalog.sources.bucket import Bucket
from retrieval.catalog.sources.copies import Copies
from retrieval.catalog.sources.ledger import Ledger, Seen
from retrieval.catalog.sources.web import Web
from retrieval.errors import InputError
from retrieval.files.keys import stream_key
from tests.catalog.test_metadata import packet
from tests.files.test_pictures import saved_as
from tests.remote import s3, website

RED, BLUE = (saved_as(Image.new("RGB", (60, 40), colour), "JPEG", xmp=packet(colour)) for colour in ("red", "blue"))


def key_of(content):
    return stream_key(io.BytesIO(content))


@pytest.fixture(scope="module")
def store():
    with s3() as client:
        yield client


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(downloads, "FIRST_PAUSE", 0.001)
    with website() as running:
        yield running


@pytest.fixture
def fetch(site, tmp_path):
    """Each call is a run of its own. It returns what was found, in the order asked."""

    def run(*paths, allowed=(site.host,)):
        urls = [path if "://" in path else site.url(path) for path in paths]
        web = Web(Ledger(tmp_path / "ledger"), Copies(tmp_path / "copies"), allowed)
        found = {found.id: found for found in web.read(urls)}
        return [found[url] for url in urls] if len(urls) > 1 else found[urls[0]]

    return run


@pytest.fixture(params=["folder", "bucket", "web"])
def source(request, tmp_path, monkeypatch):
    """A way to put a file there, a way to read one in a new run, and the list of what was really read."""
    reads, bucket = [], uuid.uuid4().hex
    spied = (local, "file_key") if request.param == "folder" else (Copies, "keep")
    real = getattr(*spied)
    monkeypatch.setattr(*spied, lambda *given: reads.append(given) or real(*given))
    if request.param == "web":
        return request.getfixturevalue("site").files.__setitem__, request.getfixturevalue("fetch"), reads
    if request.param == "bucket":
        (client := request.getfixturevalue("store")).create_bucket(Bucket=bucket)

    def put(name, content):
        if request.param == "bucket":
            return client.put_object(Bucket=bucket, Key=f"p/{name}", Body=content)
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        return (tmp_path / "p" / name).write_bytes(content)

    def read(name):
        ledger = Ledger(tmp_path / "ledger")
        if request.param == "bucket":
            return next(Bucket(f"s3://{bucket}/p", ledger, Copies(tmp_path / "copies")).read([name]))
        return next(local.Folder(tmp_path / "p", ledger, {}).read([name]))

    return put, read, reads


def test_a_picture_is_read_once_and_again_when_it_changes(source):
    put, read, reads = source
    put(name := "a b/é+1.jpg", RED)
    first = read(name)
    assert (first.key, first.cells["headline"], first.problem) == (key_of(RED), "red", None)
    assert (read(name), len(reads)) == (first, 1)
    put(name, BLUE + b"longer")
    assert (read(name).key, read(name).cells["headline"], len(reads)) == (key_of(BLUE + b"longer"), "blue", 2)


@pytest.mark.parametrize("source", ["folder", "bucket"], indirect=True)
def test_a_new_or_changed_sidecar_is_noticed(source):
    put, read, _ = source
    put("a.jpg", RED)
    assert read("a.jpg").cells["headline"] == "red"
    for title in ("one", "three"):
        put("a.xmp", packet(title))
        assert read("a.jpg").cells["headline"] == title


@pytest.mark.parametrize("source", ["bucket", "web"], indirect=True)
def test_a_picture_that_fails_keeps_its_last_good_version(source, tmp_path):
    put, read, _ = source
    put("a.jpg", b"<html>Sorry</html>")
    assert (read("a.jpg").key, "not a picture" in read("a.jpg").problem) == ("", True)
    put("a.jpg", RED)
    read("a.jpg")
    put("a.jpg", BLUE[:-30])
    assert (read("a.jpg").key, "truncated" in read("a.jpg").problem) == (key_of(RED), True)
    put("a.jpg", RED)
    (copy := Copies(tmp_path / "copies").path(key_of(RED))).unlink()
    assert read("a.jpg").problem is None and copy.read_bytes() == RED


def test_a_bucket_is_listed_like_a_folder(store, tmp_path):
    store.create_bucket(Bucket="photos")
    for name in (
        "p/",
        "p/a.jpg",
        "p/a.CR2",
        "p/#recycle/b.jpg",
        "p/x/.c.jpg",
        "p/d.psd",
        "p/e.mov",
        "p/old/f.jpg",
        "p2/g.jpg",
    ):
        store.put_object(Bucket="photos", Key=name, Body=RED)
    kept = (Ledger(tmp_path / "ledger"), Copies(tmp_path))
    listing = Bucket("s3://photos/p/", *kept, ["old/"]).listing
    assert (list(listing.files), [item.id for item in listing.skipped]) == (["a.jpg"], ["d.psd"])
    with pytest.raises(InputError, match=r"cannot be listed.*NoSuchBucket"):
        Bucket("s3://absent", *kept)


@pytest.mark.parametrize("size, kept", [((2000, 1500), (1280, 960)), ((6000, 600), (5120, 512))])
def test_a_large_picture_is_kept_reduced_under_the_key_of_the_original(tmp_path, size, kept):
    content = saved_as(Image.fromarray(np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)), "JPEG")
    key, cells = (copies := Copies(tmp_path)).keep(content)
    assert (key, cells["width"], Image.open(copies.path(key)).size) == (key_of(content), str(size[0]), kept)
    copies.keep_only(lambda key: False)
    assert not copies.path(key).exists()


def test_a_ledger_survives_a_torn_line_and_forgets_what_is_gone(tmp_path):
    ledger = Ledger(path := tmp_path / "ledger")
    for name, key in (("a", "1"), ("b", "2"), ("a", "3"), ("c", "4")):
        ledger.add(name, Seen(key, "v", {"caption": f"text {key}"}))
    path.write_bytes(path.read_bytes()[:-5])
    Ledger(path).keep_only({"a", "c"})
    assert [name for name in "abc" if Ledger(path).get(name)] == ["a"] and path.read_text().count("text") == 1


@pytest.mark.parametrize(
    "headers, asked, downloaded",
    [({"Last-Modified": "Wed, 01 May 2024 10:15:00 GMT"}, 2, 1), ({"Cache-Control": "max-age=600"}, 1, 1), ({}, 2, 2)],
)
def test_servers_without_etags(site, fetch, headers, asked, downloaded):
    site.files["a"], site.headers, site.etags = RED, headers, False
    assert fetch("a") == fetch("a") and (site.asked["a"], site.downloads["a"]) == (asked, downloaded)


def test_transient_failures_are_retried_and_others_are_not(site, fetch):
    times = []

    def busy_once(request):
        times.append(time.time())
        request.picture(RED) if len(times) > 1 else request.reply(429, headers={"Retry-After": 1})

    def cut(request):
        request.reply(200, RED[:99], {"Content-Length": len(RED), "Connection": "close"})

    site.files = {"busy": busy_once, "down": lambda request: request.reply(503), "cut": cut}
    site.files["loop"] = lambda request: request.reply(302, headers={"Location": "loop"})
    site.files["packed"] = lambda request: request.reply(200, gzip.compress(RED), {"Content-Encoding": "gzip"})
    found = fetch("busy", "packed", "down", "absent", "loop", "cut")
    assert [one.problem for one in found[:5]] == [None, None, "HTTP 503", "HTTP 404", "more than 5 redirects"]
    assert not found[5].key and times[1] - times[0] >= 1
    assert site.asked == {"busy": 2, "packed": 1, "down": 3, "absent": 1, "loop": 6, "cut": 3}


def test_a_host_gets_six_requests_at_once_and_one_that_is_down_is_left_alone(site, fetch):
    together, active, most = threading.Barrier(downloads.PER_HOST, timeout=20), [], []

    def in_step(request):
        active.append(request)
        together.wait()
        most.append(len(active))
        active.remove(request)
        request.picture(RED)

    site.files = {str(n): in_step for n in range(24)}
    assert all(found.key for found in fetch(*site.files)) and max(most) == downloads.PER_HOST
    site.files = {str(n): lambda request: request.reply(500) for n in range(200)}
    found = fetch(*site.files)
    assert all(one.problem for one in found) and sum(bool(one.key) for one in found) == 24
    assert site.asked.total() < 24 + 3 * (downloads.GIVE_UP_AFTER + downloads.PER_HOST)


def test_limits_on_size_and_time(site, fetch, monkeypatch):
    def drip(request):
        for byte in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 500:
            request.wfile.write(bytes([byte]))
            time.sleep(0.02)

    monkeypatch.setattr(downloads, "LARGEST_DOWNLOAD", 10**6)
    site.files = {"said": lambda request: request.reply(200, headers={"Content-Length": 10**12}), "drip": drip}
    site.files["unsaid"] = lambda request: request.reply(200, bytes(2 * 10**6), {"Content-Length": None})
    site.files["packed"] = gzip.compress(bytes(2 * 10**6))
    assert [found.problem for found in fetch("said", "unsaid", "packed")] == ["larger than 1 MB"] * 3
    monkeypatch.setattr(downloads, "SECONDS", 0.1)
    assert fetch("drip").problem == "took more than 0.1 seconds"


def test_loopback_is_refused_unless_allowed_however_it_is_spelt_and_after_a_redirect(site, fetch):
    with website() as other:
        other.files["a"] = RED
        site.files["moved"] = lambda request: request.reply(302, headers={"Location": other.url("a")})
        hosts = ("127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]")
        refused = fetch("moved", *(f"http://{host}:{other.server_port}/a" for host in hosts))
        assert all("add --fetch-from" in found.problem for found in refused) and not other.asked
        assert fetch("moved", allowed=["127.0.0.1"]).key == key_of(RED)


def test_urls_that_are_no_use(site, fetch, tmp_path):
    (tmp_path / "own.jpg").write_bytes(RED)
    site.files["file"] = lambda request: request.reply(302, headers={"Location": (tmp_path / "own.jpg").as_uri()})
    found = fetch("file", f"http://me:secret@{site.host}/a", "http:///a", "http://127.0.0.1:port/a", "a\0")
    assert all(one.problem and not one.key for one in found) and list(site.asked) == ["file"]


def test_a_name_is_looked_up_once_and_that_address_is_used(site, fetch, monkeypatch):
    async def resolve(host, port, **_):
        return [(0, 0, 0, "", ("127.0.0.1", port))]

    connected, connect = [], httpcore.AnyIOBackend.connect_tcp

    async def only_to_the_site(self, host, port, **options):
        connected.append(host)
        return await connect(self, "127.0.0.1", site.server_port, **options)

    monkeypatch.setattr(addresses.anyio, "getaddrinfo", resolve)
    monkeypatch.setattr(addresses, "is_public", lambda address: True)
    monkeypatch.setattr(httpcore.AnyIOBackend, "connect_tcp", only_to_the_site)
    site.files["a"] = lambda request: request.picture(RED if request.headers["Host"] == "cdn.test" else b"")
    assert (fetch("http://cdn.test/a", allowed=()).key, connected) == (key_of(RED), ["127.0.0.1"])


def test_certificates_are_checked(fetch, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with website(context) as secure:
        secure.files["a"], url = RED, f"https://{secure.host}/a"
        assert "CERTIFICATE_VERIFY_FAILED" in fetch(url, allowed=[secure.host]).problem
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert fetch(url, allowed=[secure.host]).key == key_of(RED)


def test_which_addresses_are_public():
    """These are only classified; nothing connects to them."""
    private = "10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 192.0.0.100 :: ::1 fe80::1%1"
    private += " fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"]))
    hosts = ["CDN.internal", "http://a:80/x", "::1", "[::1]:9"]
    assert list(map(allowed_host, hosts)) == [("cdn.internal", None), ("a", 80), ("::1", None), ("::1", 9)]
    with pytest.raises(InputError, match="not a host"):
        allowed_host("a:b")
