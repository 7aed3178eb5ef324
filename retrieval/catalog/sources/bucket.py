"""Pictures under an S3 address. Credentials, region and endpoint are those that AWS's own tools would use."""

from collections.abc import Generator, Sequence
from contextlib import closing

from retrieval.catalog.folders import Exclusions, Listing, Skipped, is_picture, paired, refusal
from retrieval.catalog.sources.contract import LARGEST_DOWNLOAD, S3, Found
from retrieval.catalog.sources.copies import Copies, fetched
from retrieval.catalog.sources.ledger import Ledger, Seen
from retrieval.catalog.sources.threads import in_threads
from retrieval.errors import InputError
from retrieval.files import xmp
from retrieval.files.pictures import Unreadable

_THREADS = 16


class Bucket:
    def __init__(self, address: str, ledger: Ledger, copies: Copies, exclude: Sequence[str] = ()) -> None:
        import boto3
        from botocore import UNSIGNED, config, exceptions

        self._ledger, self._copies = ledger, copies
        self._bucket, _, prefix = address.removeprefix(S3).partition("/")
        self._prefix = f"{prefix.rstrip('/')}/" if prefix.strip("/") else ""
        self._failures = (exceptions.BotoCoreError, exceptions.ClientError)
        try:
            session = boto3.Session()
            settings = config.Config(
                signature_version=None if session.get_credentials() else UNSIGNED,  # a public bucket needs none
                max_pool_connections=_THREADS,
                connect_timeout=10,
                retries={"mode": "standard"},
            )
            self._client = session.client("s3", config=settings)
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix)
            self._objects = {
                entry["Key"].removeprefix(self._prefix): (entry["ETag"], entry["Size"])
                for page in pages
                for entry in page.get("Contents", ())
            }
        except (*self._failures, ValueError) as error:
            raise InputError(
                f"{address} cannot be listed ({error}); check the address, the AWS credentials and AWS_ENDPOINT_URL."
            ) from None
        self.listing = self._list(Exclusions(exclude))

    def known(self, name: str) -> Found | None:
        seen = self._seen(name)
        return fetched(name, seen) if seen and seen.version == self._version(name) else None

    def read(self, names: Sequence[str]) -> Generator[Found]:
        return in_threads(lambda name: self.known(name) or self._read(name), names, _THREADS)

    def _list(self, excluded: Exclusions) -> Listing:
        listing, others = Listing(), []
        for name, (tag, _) in self._objects.items():
            if not name or name.endswith("/") or excluded.covers(name):
                continue
            if not is_picture(name, lambda: True):  # looking inside is fetching it; what is no picture is listed then
                others.append(name)
            elif reason := refusal(name):
                listing.skipped.append(Skipped(name, reason))
            else:
                listing.files[name] = tag
        return paired(listing, others)

    def _read(self, name: str) -> Found:
        if self._objects[name][1] > LARGEST_DOWNLOAD:
            return fetched(name, self._seen(name), f"larger than {LARGEST_DOWNLOAD // 10**6} MB")
        try:
            sidecar = self.listing.sidecars.get(name)
            content = self._get(name, LARGEST_DOWNLOAD)
            key, cells = self._copies.keep(content, self._get(sidecar, xmp.LARGEST) if sidecar else b"")
        except (*self._failures, Unreadable) as error:
            return fetched(name, self._seen(name), str(error))
        self._ledger.add(name, seen := Seen(key, self._version(name), cells))
        return fetched(name, seen)

    def _get(self, name: str, most: int) -> bytes:
        with closing(self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"]) as body:
            return body.read(most)

    def _seen(self, name: str) -> Seen | None:
        return self._copies.seen(self._ledger, name)

    def _version(self, name: str) -> str:
        return " ".join(self._objects[own][0] for own in (name, self.listing.sidecars.get(name)) if own)
