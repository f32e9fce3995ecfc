"""Request bodies, within their limits: JSON, a photo, or a result as an archive or as its files."""

import contextlib
import json
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from everlight_jax.editor.archives import PLAIN_NAME, unpack_result
from everlight_jax.editor.workspace import plain_stem
from everlight_jax.errors import EverLightError, UsageError

MAX_UPLOAD = 1 << 30
MAX_JSON = 16 << 20  # A full history of the most lights takes a tenth of this.
TOO_LARGE = "is larger than {} MiB, which is the limit for an upload."


async def body(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


async def json_body(request: Request, **kinds: type) -> list[Any]:
    """The named members of a JSON object."""
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        document = json.loads(await body(request, MAX_JSON))
        if all(isinstance(document[name], kind) for name, kind in kinds.items()):
            return [document[name] for name in kinds]
    raise UsageError(f"the request is not JSON with {', '.join(kinds)}; reload the page")


@contextlib.asynccontextmanager
async def uploaded(request: Request) -> AsyncIterator[tuple[Path, str]]:
    """A scratch file or result folder, and the user's name for it, by which errors then call it.

    A folder comes as its files end to end, with a `file=SIZE:NAME` in the query for each.
    """
    name, parts = request.query_params.get("name", "photo"), request.query_params.getlist("file")
    # The suffix tells a raw file from the TIFF that it resembles, and the stem names a guide.
    suffix = re.search(r"\.[A-Za-z0-9]{1,8}\Z", name)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, plain_stem(name) + (suffix[0].lower() if suffix else ""))
        folder = Path(scratch, ".result")
        with path.open("wb") as file:
            async for chunk in _chunks(request, MAX_UPLOAD):
                file.write(chunk)
        try:
            if parts:
                yield await run_in_threadpool(_split, path, parts, folder), name
            elif path.suffix == ".zip":
                yield await run_in_threadpool(unpack_result, path, folder), name
            else:
                yield path, name
        except EverLightError as error:
            message = str(error).replace(str(path), name).replace(str(folder), name)
            raise EverLightError(message) from None


def _split(joined: Path, parts: list[str], folder: Path) -> Path:
    folder.mkdir()
    with joined.open("rb") as file:
        for part in parts:
            match = re.fullmatch(r"([0-9]{1,10}):(.*)", part)
            if not match or not PLAIN_NAME.fullmatch(match[2]) or int(match[1]) > MAX_UPLOAD:
                raise UsageError(f"{part:.60}: is no file of a result; reload the page")
            (folder / match[2]).write_bytes(file.read(int(match[1])))
    return folder


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body, refused as soon as it is declared or found to be over the limit."""
    refusal, size = HTTPException(413, f"The file {TOO_LARGE.format(limit >> 20)}"), 0
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise refusal
        yield chunk
