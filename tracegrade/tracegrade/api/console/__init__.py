"""The web console: static files that read the API. They hold no data, so they need no key."""

from importlib.resources import files

from fastapi import APIRouter, Depends, HTTPException, Response

from tracegrade.access.callers import anyone

PAGES = (
    *("/", "/runs", "/run", "/conversation", "/blast-radius", "/unreconciled", "/alerts", "/rules"),
    *("/review", "/calibration", "/report", "/compare", "/sql"),
)
_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml", "html": "text/html"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def router() -> APIRouter:
    routes = APIRouter(dependencies=[Depends(anyone)], include_in_schema=False)
    assets = {file.name: file.read_bytes() for file in (files(__name__) / "static").iterdir() if file.is_file()}

    @routes.get("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], headers=_HEADERS, media_type=_TYPES.get(name.rpartition(".")[2]))

    async def page() -> Response:
        return await asset("index.html")

    for path in PAGES:
        routes.get(path)(page)
    return routes
