"""The files of the search page and of the console. They hold nothing of the index, so they need no key."""

from mimetypes import guess_type
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from retrieval.serving.guard import refusal
from retrieval.serving.service import Service

_FOLDER = Path(__file__).with_name("page")


def add_page_routes(routes: APIRouter, _: Service) -> None:
    files = {file.relative_to(_FOLDER).as_posix(): file.read_bytes() for file in _FOLDER.rglob("*.*")}

    @routes.get("/page/{name:path}", include_in_schema=False)
    async def page_file(name: str) -> Response:
        return Response(files[name], media_type=guess_type(name)[0]) if name in files else refusal(404, "Not Found")

    @routes.get("/", include_in_schema=False)
    async def search_page() -> Response:
        return await page_file("index.html")

    @routes.get("/admin", include_in_schema=False)
    async def console() -> Response:
        return await page_file("console/index.html")

    @routes.get("/admin/", include_in_schema=False)
    async def console_with_slash() -> Response:
        return RedirectResponse("../admin")  # its relative addresses would lead below /admin/
