"""Keeps a third party's feed from reaching into the network that `index` runs on."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import anyio
import httpcore
import httpx

from retrieval.errors import InputError

_NAT64 = ip_network("64:ff9b::/96")
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))  # some clouds' services for their machines
_PUBLIC_V6 = ip_network("2000::/3")


class PrivateAddress(Exception):
    """The message says how to allow it."""


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        if inner is None:
            return address in _PUBLIC_V6 and address.is_global
        address = inner
    return address.is_global and not address.is_multicast and not any(address in block for block in _NOT_PUBLIC)


def allowed_host(text: str) -> tuple[str, int | None]:
    """From `cdn.internal`, `10.0.0.5:8080`, `[::1]` or a URL. Without a port, any will do."""
    try:
        bare = f"[{text}]" if text.count(":") > 1 and "[" not in text and "/" not in text else text
        url = httpx.URL(f"any://{bare.rpartition('://')[2]}")
        if url.raw_host:
            return url.raw_host.decode().lower(), url.port
    except httpx.InvalidURL:
        pass
    raise InputError(f"--fetch-from {text!r} is not a host; write it as cdn.internal or 10.0.0.5:8080.")


class PublicOnly(httpcore.AnyIOBackend):
    """Checks as it connects, to the very address that it checked: neither a redirect nor a change in DNS gets past."""

    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = set(map(allowed_host, allowed))

    async def connect_tcp(self, host: str, port: int, *more: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        if self._allowed & {(host.lower(), None), (host.lower(), port)}:
            return await super().connect_tcp(host, port, *more, **options)
        addresses = [str(found[4][0]) for found in await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        if not addresses or not all(map(is_public, addresses)):
            raise PrivateAddress(f"{host} is a private address; if it is yours, add --fetch-from {host}")
        for address in addresses[:-1]:
            try:
                return await super().connect_tcp(address, port, *more, **options)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return await super().connect_tcp(addresses[-1], port, *more, **options)
