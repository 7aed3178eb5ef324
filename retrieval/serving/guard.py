"""What every request must pass before it reaches a route: its host, origin, key and size, and the server's load."""

import hmac
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

import orjson
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retrieval.errors import InputError
from retrieval.serving import limits
from retrieval.serving.bodies import Bodies, Refused, too_large

_OPEN = re.compile(r"/|/admin/?|/healthz|/page/(console/)?[\w.]+")  # these hold nothing of the index, and need no key
_ADMIN = re.compile(r"/items(/|$)|/admin/.", re.DOTALL)
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+?)\.?(:\d{1,5})?")
_ALWAYS = {
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
}
_PREFLIGHT = {
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "600",
}


@dataclass(frozen=True)
class Access:
    key: str | None
    hosts: frozenset[str]
    origins: frozenset[str]
    admin_key: str | None = None

    @classmethod
    def of(
        cls, key: str | None, hosts: Sequence[str], origins: Sequence[str], admin_key: str | None = None
    ) -> "Access":
        key, admin_key = ((secret or "").strip() or None for secret in (key, admin_key))
        if admin_key and admin_key == key:
            raise InputError("CLICKSIGHT_ADMIN_KEY is the search key, which browsers see; give it a secret of its own.")
        for host in hosts:
            if not _name(host):
                raise InputError(f"--allow-host {host} is not a host name; write it as search.example.com.")
        for origin in origins:
            if not re.fullmatch(r"https?://[^/*?#@\s]+/?", origin.lower()):
                raise InputError(f"--allow-origin {origin} is not an origin; write it as https://shop.example.com.")
        plain = (re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", origin.lower().rstrip("/")) for origin in origins)
        return cls(key, frozenset(map(_name, hosts)), frozenset(plain), admin_key)

    def allows_host(self, host: str, own_address: str) -> bool:
        """Any other name may be a stranger's that has been pointed at this machine."""
        name = _name(host)
        return bool(name) and (name in self.hosts or name == own_address or is_loopback(name))

    def allows_origin(self, origin: str, host: str) -> bool:
        """The server's own page, which a proxy may show under an allowed name, or a site that is allowed."""
        scheme, _, place = origin.lower().partition("://")
        own = scheme in ("http", "https") and (place == host.lower() or _name(place) in self.hosts)
        return own or origin.lower() in self.origins

    def may_search(self, token: bytes) -> bool:
        return not self.key or hmac.compare_digest(token, self.key.encode()) or self.is_admin(token)

    def is_admin(self, token: bytes) -> bool:
        return self.admin_key is not None and hmac.compare_digest(token, self.admin_key.encode())


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def json_response(content: object) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


def refusal(status: int, message: str) -> JSONResponse:
    extra = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, extra.get(status))


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access, self._bodies = app, access, Bodies()
        self._room = {"requests": limits.REQUESTS, "uploads": limits.UPLOADS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        root = scope.get("root_path", "")
        path = path.removeprefix(root) if path.startswith(f"{root}/") else path
        method, is_form = scope["method"], "multipart/" in headers.get("content-type", "")
        uploading = (method == "POST" and (path == "/search" or is_form)) or (
            method == "PUT" and path.startswith("/pictures/")
        )
        most = limits.WRITE_BYTES if _is_admins(method, path) else limits.BODY_BYTES
        most, kind = (limits.UPLOAD_BYTES, "uploads") if uploading else (most, "requests")
        origin, has_room = headers.get("origin", ""), False

        async def send_marked(message: Message) -> None:
            nonlocal has_room
            if message["type"] == "http.response.start":
                self._room[kind], has_room = self._room[kind] + has_room, False  # the client may be slow to read
                marks = MutableHeaders(scope=message)
                marks.update(_ALWAYS)
                marks.setdefault("cache-control", "no-store")
                marks.add_vary_header("Origin")
                if origin.lower() in self._access.origins:
                    marks["access-control-allow-origin"] = origin
            await send(message)

        if answer := self._objection(scope, headers, path, most):
            return await answer(scope, receive, send_marked)
        try:
            if "content-length" in headers or "transfer-encoding" in headers:
                receive = await self._bodies.whole(receive, most)  # one that stalls must not take a request's room
        except Refused as refused:
            return await refusal(*refused.args)(scope, receive, send_marked)
        if self._room[kind] <= 0 and path != "/healthz":
            return await refusal(503, limits.BUSY)(scope, receive, send_marked)
        self._room[kind] -= 1
        has_room = True
        try:
            await self._app(scope, receive, send_marked)
        finally:
            self._room[kind] += has_room

    def _objection(self, scope: Scope, headers: Headers, path: str, most: int) -> Response | None:
        host, origin = headers.get("host", ""), _origin(headers, path)
        if not self._access.allows_host(host, (scope.get("server") or [""])[0]):
            return refusal(403, "This host name is not allowed; the server must be started with --allow-host.")
        if origin is not None and not self._access.allows_origin(origin, host):
            return refusal(403, "This origin is not allowed; the server must be started with --allow-origin.")
        if scope["method"] == "OPTIONS" and "access-control-request-method" in headers:
            return Response(status_code=204, headers=_PREFLIGHT)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer, in_address = token.strip().encode("latin-1") * (scheme.lower() == "bearer"), _take_key(scope)
        if _is_admins(scope["method"], path):
            if not self._access.admin_key:
                return refusal(403, "This is off; the server must be started with CLICKSIGHT_ADMIN_KEY.")
            if not self._access.is_admin(bearer):
                return refusal(401, "The admin key is missing or wrong; send it as `Authorization: Bearer KEY`.")
        elif self._access.is_admin(in_address):
            return refusal(400, "The admin key must not be in an address; send the search key there.")
        elif not (_OPEN.fullmatch(path) or self._access.may_search(bearer or in_address)):
            return refusal(
                401, "The API key is missing or wrong; send it as `Authorization: Bearer KEY`, or `key=KEY`."
            )
        if int(headers.get("content-length", 0)) > most:
            return refusal(413, too_large(most))
        return None


def _is_admins(method: str, path: str) -> bool:
    """Whether a request changes or reveals anything beyond search."""
    return method in ("PUT", "PATCH", "DELETE") or bool(_ADMIN.match(path))


def _take_key(scope: Scope) -> bytes:
    """An <img> or a beacon can send no header, so the search key may be in the address. Routes do not see it."""
    if b"key=" not in scope["query_string"]:
        return b""
    parts = scope["query_string"].split(b"&")
    scope["query_string"] = b"&".join(part for part in parts if not part.startswith(b"key="))
    return next((unquote_to_bytes(part[4:]) for part in parts if part.startswith(b"key=")), b"")


def _name(host: str) -> str:
    """Without its port; empty if it is no host."""
    match = _HOST.fullmatch(host.lower())
    return match[1].strip("[]") if match else ""


def _origin(headers: Headers, path: str) -> str | None:
    """Browsers send no Origin for an <img> or a link, but they do say when it is on another site."""
    if (
        "origin" in headers
        or path in ("/", "/admin")
        or headers.get("sec-fetch-site") not in ("cross-site", "same-site")
    ):
        return headers.get("origin")
    return "/".join(headers.get("referer", "").split("/")[:3])
