"""The `serve` command."""

import os
from pathlib import Path

from retrieval.commands.console import IndexOption
from retrieval.errors import InputError
from retrieval.search.index import Index


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allow_host: list[str] | None = None,
    allow_origin: list[str] | None = None,
    root_path: str = "",
    field: list[str] | None = None,
    originals: bool = False,
    no_record: bool = False,
    keywords: Path | None = None,
    vocabulary: Path | None = None,
    at: IndexOption = None,
) -> None:
    """Run the HTTP API and the search page. It follows rebuilds and rollbacks by itself.

    Args:
        host: The address to listen on; 127.0.0.1 unless given. Any but loopback needs CLICKSIGHT_API_KEY.
        port: 8000 unless given; 0 for any that is free.
        allow_host: A name that the server is reached by, such as a proxy's; may be repeated.
        allow_origin: A site whose pages may call the API, such as https://shop.example.com; may be repeated.
        root_path: The path below which a proxy shows the server, such as /pictures.
        field: A catalogue column to return and to filter on, beside id, title and url; may be repeated.
        originals: Serve the files themselves, with their EXIF, instead of previews.
        no_record: Store no searches or clicks.
        keywords: A model from `keywords train`, for suggestions.
        vocabulary: A table of `keyword` and `language`, for that model to choose from instead.
    """
    index = Index.open(at)
    if vocabulary and not keywords:
        raise InputError("--vocabulary needs a model to choose with; add --keywords MODEL.")
    from retrieval.keywords.suggesting import Keywords
    from retrieval.serving.guard import Access
    from retrieval.serving.running import Offer, run_server

    key, admin_key = map(os.environ.get, ("CLICKSIGHT_API_KEY", "CLICKSIGHT_ADMIN_KEY"))
    access = Access.of(key, allow_host or [], allow_origin or [], admin_key)
    suggesting = Keywords.open(keywords, vocabulary) if keywords else None
    run_server(index, host, port, access, Offer(field or [], originals, not no_record, suggesting, root_path))
