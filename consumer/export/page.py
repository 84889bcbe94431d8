"""The files of the live page."""

from importlib.resources import files
from pathlib import PurePath

from consumer.export.messages import Handler, Response

_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def page_files() -> dict[str, Handler]:
    """By path. They are read once, so no request ever names a file."""
    return {
        "/" if file.name == "index.html" else f"/page/{file.name}": _always(
            Response(file.read_bytes(), f"{content_type}; charset=utf-8")
        )
        for file in (files("consumer.export") / "static").iterdir()
        if (content_type := _TYPES.get(PurePath(file.name).suffix))
    }


def _always(response: Response) -> Handler:
    return lambda _: response
