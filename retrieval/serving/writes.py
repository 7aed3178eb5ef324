"""The routes that change items and pictures. The guard lets only the admin key through to them."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Query, Request

from retrieval.errors import NotIndexed
from retrieval.index.writer import upload
from retrieval.serving import limits, schemas
from retrieval.serving.service import Service

ItemId = Annotated[str, Path(description="A hit's `item`, percent-encoded.", max_length=limits.NAME)]
_FILE = {"requestBody": {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}}


def add_write_routes(routes: APIRouter, service: Service) -> None:
    index = service.reloader.index

    @routes.get("/items/{item:anything}")
    async def get_item(item: ItemId) -> schemas.Rows:
        """The item's rows as they are served, private columns included."""
        catalog = service.reloader.searcher.catalog
        if (row := catalog.find(item)) is None:
            raise NotIndexed("The index has no such item; give the `item` of a hit.")
        own = catalog.item(row)
        rows = [
            variant.fields | {"title": own.title, "image": [own.pictures[n].id for n in own.pictures_of(variant)]}
            for variant in own.variants
        ]
        return schemas.Rows(rows=rows)

    @routes.put("/items/{item:anything}", status_code=204)
    async def put_item(item: ItemId, body: schemas.Rows) -> None:
        """Add or replace an item. Once a write is answered, it survives a crash."""
        await service.writes.run(index.put_item, item, body.rows)

    @routes.patch("/items/{item:anything}", status_code=204)
    async def patch_item(
        item: ItemId,
        cells: Annotated[dict[str, Any], Body(description="Fields, or `title`; null empties one.")],
        variant: Annotated[str | None, Query(description="A variant's `id`; all unless given.")] = None,
    ) -> None:
        """Change some cells."""
        await service.writes.run(index.patch_item, item, cells, variant)

    @routes.delete("/items/{item:anything}", status_code=204)
    async def delete_item(item: ItemId) -> None:
        await service.writes.run(index.delete_item, item)

    @routes.post("/items", status_code=204)
    async def write_batch(batch: schemas.Batch) -> None:
        """Several writes, in order: all of them or none."""
        await service.writes.run(index.write, [vars(write) for write in batch.writes])

    @routes.put("/pictures/{id:anything}", status_code=204, openapi_extra=_FILE)
    async def put_picture(request: Request, picture: Annotated[str, Path(alias="id")]) -> None:
        """Add or replace a picture. The body is the file."""
        content, encoder = await request.body(), service.reloader.searcher.encoder
        write = await service.uploads.run(upload, index.folder, encoder, picture, content, limits.UPLOAD_PIXELS)
        await service.writes.run(index.writer.commit, [write])
