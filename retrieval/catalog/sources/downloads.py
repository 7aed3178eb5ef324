"""One polite, bounded GET: redirects, retries, and limits on size and time."""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from importlib.metadata import version

import anyio
import httpcore
import httpx
import tenacity

from retrieval.catalog.sources.addresses import PrivateAddress, PublicOnly
from retrieval.catalog.sources.contract import LARGEST_DOWNLOAD

PER_HOST = 6  # requests at once, as a browser makes
ATTEMPTS, REDIRECTS = 3, 5
SECONDS, CONNECT_SECONDS = 60, 10  # for one request, from its first byte to its last
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 120  # seconds between attempts
GIVE_UP_AFTER = 20  # pictures in a row that a host failed to give

_HEADERS = {"User-Agent": f"clicksight/{version('clicksight')}", "Accept": "image/*,*/*;q=0.5"}
_NETWORK = (httpcore.NetworkError, httpcore.TimeoutException, httpcore.ProtocolError, OSError)


class Failed(Exception):
    """The message is the reason."""


class _Transient(Failed):
    """Another attempt may succeed."""


@dataclass(frozen=True)
class Download:
    content: bytes | None  # None if it has not been modified
    headers: httpx.Headers


@dataclass
class _Host:
    slots: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(PER_HOST))
    quiet_until: float = 0
    failures: int = 0


class Downloader:
    def __init__(self, allowed: Iterable[str]) -> None:
        backend = PublicOnly(allowed)
        self.pool = httpcore.AsyncConnectionPool(
            httpx.create_ssl_context(), max_connections=None, max_keepalive_connections=64, network_backend=backend
        )
        self._hosts = defaultdict[bytes, _Host](_Host)

    async def get(self, address: str, conditions: dict[str, str]) -> Download:
        """Raises `Failed`."""
        try:
            url = httpx.URL(address)
            for _ in range(REDIRECTS + 1):
                status, download = await self._persist(url, conditions)
                if status in (200, 203) or (status == 304 and conditions):
                    return download
                if status not in (301, 302, 303, 307, 308) or "location" not in download.headers:
                    raise Failed(f"HTTP {status}")
                url = url.join(download.headers["location"])
        except (httpx.InvalidURL, UnicodeError, OverflowError):
            raise Failed("not a valid URL") from None
        except PrivateAddress as error:
            raise Failed(str(error)) from None
        raise Failed(f"more than {REDIRECTS} redirects")

    async def _persist(self, url: httpx.URL, conditions: dict[str, str]) -> tuple[int, Download]:
        if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65_536:
            raise Failed("not a valid http or https URL")
        host = self._hosts[url.netloc]
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(FIRST_PAUSE) + tenacity.wait_random(0, FIRST_PAUSE),
            reraise=True,
        )
        try:
            answer: tuple[int, Download] = await retrying(self._attempt, host, url, conditions)
        except _Transient:
            host.failures += 1
            raise
        host.failures = 0
        return answer

    async def _attempt(self, host: _Host, url: httpx.URL, conditions: dict[str, str]) -> tuple[int, Download]:
        async with host.slots:
            if host.failures >= GIVE_UP_AFTER or host.quiet_until > time.time() + LONGEST_PAUSE:
                raise Failed(f"{url.host} keeps failing or asks for a long pause; the next run tries again")
            await anyio.sleep(max(0, host.quiet_until - time.time()))
            try:
                with anyio.fail_after(SECONDS):
                    status, download = await self._request(url, conditions)
            except TimeoutError:
                raise _Transient(f"took more than {SECONDS} seconds") from None
            except _NETWORK as error:
                raise _Transient(f"{url.host}: {str(error) or type(error).__name__}") from None
        if status in (408, 429) or status >= 500:
            host.quiet_until = max(host.quiet_until, _retry_at(download.headers.get("retry-after", "")))
            raise _Transient(f"HTTP {status}")
        return status, download

    async def _request(self, url: httpx.URL, conditions: dict[str, str]) -> tuple[int, Download]:
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        sent = httpx.Headers(_HEADERS | {"Host": url.netloc.decode(), "Accept-Encoding": "identity"} | conditions).raw
        timeouts = {"timeout": {"connect": CONNECT_SECONDS}}
        async with self.pool.stream("GET", target, headers=sent, extensions=timeouts) as response:
            headers, content = httpx.Headers(response.headers), bytearray()
            if response.status not in (200, 203, 304):
                return response.status, Download(None, headers)
            if response.status != 304:
                _within_limit(int(headers.get("content-length", 0)))
            async for block in response.aiter_stream():
                content += block
                _within_limit(len(content))
        if response.status == 304:
            return 304, Download(None, headers)
        if content.startswith(b"\x1f\x8b"):  # a store sends a file as it was uploaded, whatever was asked for
            with suppress(zlib.error):
                content = bytearray(zlib.decompressobj(31).decompress(content, LARGEST_DOWNLOAD + 1))
                _within_limit(len(content))
        return response.status, Download(bytes(content), headers)


def _within_limit(size: int) -> None:
    if size > LARGEST_DOWNLOAD:
        raise Failed(f"larger than {LARGEST_DOWNLOAD // 10**6} MB")


def _retry_at(header: str) -> float:
    with suppress(ValueError):
        return time.time() + float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp()
    return 0
