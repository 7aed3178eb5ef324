"""The HTTP routes. Each parses, calls the service, and answers."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated, Any, BinaryIO, TypeVar

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import MultiDict, UploadFile
from starlette.requests import ClientDisconnect

from retrieval.errors import InputError, NotIndexed, StoreDown
from retrieval.events.journal import UnknownClick
from retrieval.files.pictures import TooLarge, Unreadable, media_type
from retrieval.index.files import open_indexed
from retrieval.keywords.suggesting import Suggestions
from retrieval.progress import log
from retrieval.serving import limits, schemas
from retrieval.serving.admin import add_admin_routes
from retrieval.serving.files import require_file
from retrieval.serving.guard import Access, Guard, json_response, refusal
from retrieval.serving.metrics import Measuring
from retrieval.serving.pages import add_page_routes
from retrieval.serving.service import NotOffered, Service
from retrieval.serving.writes import add_write_routes

Fields = TypeVar("Fields", bound=BaseModel)
PictureId = Annotated[str, Path(alias="id", description="A hit's id, percent-encoded.")]

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FORM = {"multipart/form-data": {"schema": {"type": "object", "properties": {"picture": _BINARY["schema"]}}}}
_UPLOAD = {"requestBody": {"required": True, "content": _FORM | {"application/octet-stream": _BINARY}}}
_ITEM = {"requestBody": {"content": {"application/json": {"schema": schemas.Item.model_json_schema()}} | _FORM}}
_CLICK = {"requestBody": {"content": {"application/json": {"schema": schemas.Click.model_json_schema()}}}}
_PICTURE: dict[int | str, dict[str, Any]] = {200: {"content": {"image/*": _BINARY}}, 304: {}}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Refusal, "description": "Refused; `detail` says why."},
    503: {"model": schemas.Refusal, "description": "Busy, or the store or the disk is failing."},
}


class _Anything(PathConvertor):
    regex = "(?s:.*)"  # a file's name may hold a line break


register_url_convertor("anything", _Anything())


def make_app(service: Service, access: Access, root_path: str, originals: bool) -> FastAPI:
    app = FastAPI(
        title="Clicksight",
        version=version("clicksight"),
        root_path=root_path,
        docs_url=None,  # these pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        responses=_REFUSALS,
    )
    for add in (_search_routes, _server_routes, add_write_routes, add_admin_routes, add_page_routes):
        add(app.router, service)
    _picture_routes(app.router, service, originals)
    for kind in (
        InputError,
        Unreadable,
        limits.Busy,
        OSError,
        ModuleNotFoundError,
        ClientDisconnect,
        RequestValidationError,
    ):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Guard, access=access)
    app.add_middleware(Measuring, metrics=service.metrics)
    if access.key:
        app.openapi()["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        app.openapi()["security"] = [{"key": []}]
    return app


def _search_routes(routes: APIRouter, service: Service) -> None:
    @routes.get("/search", response_model=schemas.Answer)
    async def search(asked: Annotated[schemas.Search, Query()]) -> Response:
        """Find items by text, by a picture of the index, or by both; with neither, browse them."""
        return json_response(await service.search(asked))

    @routes.post("/search", response_model=schemas.Answer, openapi_extra=_UPLOAD)
    async def search_by_upload(request: Request, asked: Annotated[schemas.Search, Query()]) -> Response:
        """The picture is the body, or a form's file. The other parameters may be fields of that form, too."""
        asked, upload = await _form(request, schemas.Search) if _is_form(request) else (asked, await request.body())
        if upload is None:
            raise InputError("The form holds no file; send the picture as `picture`.")
        return json_response(await service.search(asked, upload))

    @routes.get("/suggest", response_model=schemas.Completions)
    async def suggest(asked: Annotated[schemas.Completion, Query()]) -> Response:
        """Complete a query that is being typed."""
        return json_response({"suggestions": await service.complete(asked.q, asked.k)})

    @routes.get("/values")
    async def values(asked: Annotated[schemas.Lookup, Query()]) -> schemas.Values:
        """Find a field's values by part of their name, with their counts. No search is recorded."""
        return await service.values(asked)

    @routes.post("/clicks", status_code=204, openapi_extra=_CLICK)
    async def click(request: Request) -> None:
        """Record that a hit was chosen. Once this is answered, the click survives a crash."""
        await service.click(await _json(request, schemas.Click))

    @routes.post("/keywords", openapi_extra=_ITEM)
    async def keywords(request: Request) -> Suggestions:
        """Suggest keywords for a title and text, for a picture, or for both. A form takes the same fields."""
        if _is_form(request):
            return await service.suggest(*await _form(request, schemas.Item))
        return await service.suggest(await _json(request, schemas.Item), None)


def _picture_routes(routes: APIRouter, service: Service, originals: bool) -> None:
    async def send(request: Request, name: str, side: int | None) -> Response:
        """Browsers ask again each time, so a picture that is removed goes at once; an unchanged one costs a 304."""
        generation = service.reloader.searcher.generation
        if (picture := generation.catalog.find_picture(name)) is None:
            raise NotIndexed("The index has no such picture; give the `id` of a hit.")
        await run_in_threadpool(require_file, generation, picture)  # not in line behind pictures being decoded
        headers = {"etag": f'"{picture.key}-{side or 0}"', "cache-control": "private, no-cache"}
        if headers["etag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if side is None:
            file = await service.pictures.run(open_indexed, generation.folder, generation.record.source, picture)
            return StreamingResponse(_blocks(file), 200, headers, await service.pictures.run(media_type, file))
        jpeg = service.previews.remembered(picture.key, side)
        jpeg = jpeg or await service.pictures.run(service.previews.make, generation, picture, side)
        return Response(jpeg, 200, headers, "image/jpeg")

    @routes.get("/thumbnails/{id:anything}", response_class=Response, responses=_PICTURE)
    async def thumbnail(request: Request, picture: PictureId) -> Response:
        """A small JPEG."""
        return await send(request, picture, limits.THUMBNAIL)

    @routes.get("/pictures/{id:anything}", response_class=Response, responses=_PICTURE)
    async def picture(request: Request, picture: PictureId) -> Response:
        """A larger JPEG without metadata or, if the server has --originals, the file itself."""
        return await send(request, picture, None if originals else limits.PREVIEW)


def _server_routes(routes: APIRouter, service: Service) -> None:
    @routes.get("/about")
    async def about() -> schemas.About:
        """What a page needs to know before the first search."""
        return await service.queries.run(service.about)

    @routes.get("/healthz")
    async def readiness(response: Response) -> dict[str, Any]:
        """The port opens only once the model is loaded. 503 says that the index cannot be followed (`stale`), or that
        a Qdrant server does not answer (`store-down`). With `vectors-lost`, answers are right but memory is spent."""
        searcher, trouble = service.reloader.searcher, service.reloader.trouble()
        response.status_code = 503 if trouble else 200
        status = trouble or ("vectors-lost" if searcher.vectors.lost else "ready")
        health = {"status": status, "generation": searcher.generation.number}
        return health | ({"detail": "The server's log says why."} if trouble else {})

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/")


async def _json(request: Request, kind: type[Fields]) -> Fields:
    """Whatever the content type: `sendBeacon` calls its body plain text."""
    try:
        return kind.model_validate_json(await request.body())
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


async def _form(request: Request, kind: type[Fields]) -> tuple[Fields, bytes | None]:
    """The form's text fields, over those of the address, and its file."""
    async with request.form(max_files=1, max_fields=3 * limits.FILTERS, max_part_size=limits.BODY_BYTES) as form:
        uploads = [await part.read() for _, part in form.multi_items() if isinstance(part, UploadFile)]
        texts = [(name, part) for name, part in form.multi_items() if isinstance(part, str)]
    given = MultiDict([*request.query_params.multi_items(), *texts])
    fields = {name: given.getlist(name) if name in ("where", "counts") else given[name] for name in given}
    try:
        return kind.model_validate(fields), next(iter(uploads), None)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(1 << 18):
            yield block


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            first = error.errors()[0]
            place = next((str(part) for part in reversed(first["loc"]) if isinstance(part, str)), "body")
            return refusal(422, f"`{place[:60]}`: {first['msg']}.")
        case limits.Busy():
            return refusal(503, limits.BUSY)
        case StoreDown() | OSError():  # their own messages name paths and hosts
            log.error("%s", error)
            return refusal(503, "The store or the disk is failing; the server's log says more.")
        case ModuleNotFoundError():
            return refusal(503, f"This needs {error.name}, which the server was installed without.")
        case Unreadable():
            return refusal(413 if isinstance(error, TooLarge) else 400, f"The picture cannot be used: {error}.")
        case _:
            return refusal(404 if isinstance(error, NotIndexed | UnknownClick | NotOffered) else 400, str(error))
