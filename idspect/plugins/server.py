"""`idspect serve`: Flow-Factory's remote reward protocol."""

import asyncio
import base64
import binascii
import io
import json
import socket
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import uvicorn
from PIL import Image
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from common.console import console, warn
from common.errors import InputError, require
from common.ocr.pictures import to_pil
from idspect.judge.inspector import Inspector
from idspect.plugins import targets_of
from idspect.reports.rows import details

MAX_PICTURES, MAX_TOTAL_PIXELS = 1024, 300_000_000  # in one request
FORMATS = "PNG", "JPEG", "WEBP"
UPLOAD_SECONDS, MAX_CONNECTIONS = 60, 128
IN_MEMORY = 2**20  # bytes of an upload; the rest waits on disk, so a slow client holds up no other


def create_app(inspector: Inspector, max_bytes: int) -> Starlette:
    scoring = asyncio.Lock()

    def answer(upload: IO[bytes]) -> dict[str, Any]:
        upload.seek(0)
        request = _json(upload.read())
        pictures, targets = _parse(request)
        if not request.get("detail"):
            return {"rewards": inspector.score(pictures, targets)}
        rows = list(map(details, inspector.inspect_all(pictures, targets)))
        return {"rewards": [row["reward"] for row in rows], "details": rows}

    async def compute(request: Request) -> JSONResponse:
        try:
            with SpooledTemporaryFile(IN_MEMORY) as upload:
                async with asyncio.timeout(UPLOAD_SECONDS):
                    async for chunk in request.stream():
                        upload.write(chunk)
                async with scoring:
                    if await request.is_disconnected():
                        raise ClientDisconnect
                    return JSONResponse(await run_in_threadpool(answer, upload))
        except ClientDisconnect:
            return JSONResponse({"error": "the client left"}, 400)
        except TimeoutError:
            return JSONResponse({"error": f"the upload took over {UPLOAD_SECONDS} s"}, 408)
        except InputError as error:
            warn(f"refused a request: {error}")  # Flow-Factory's client shows only the status
            return JSONResponse({"error": str(error)}, 400)

    async def health(_: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    routes = [Route("/health", health), Route("/compute", compute, methods=["POST"])]
    return Starlette(routes=routes, max_body_size=max_bytes)


def _json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise InputError("the request is not valid JSON") from None


def _parse(request: Any) -> tuple[list[Image.Image], list[tuple[str, ...]]]:
    prompts, encoded = (_strings(request, name) for name in ("prompt", "image"))
    require(len(prompts) == len(encoded), f"{len(encoded)} pictures but {len(prompts)} prompts")
    texts = request.get("text") or [None] * len(prompts)
    require(isinstance(texts, list) and len(texts) == len(prompts), "`text` needs one per picture")
    targets, pictures, pixels = targets_of(prompts, [{"text": x or None} for x in texts]), [], 0
    for number, text in enumerate(encoded, 1):
        try:
            picture = Image.open(io.BytesIO(base64.b64decode(text)), formats=FORMATS)
            pixels += picture.width * picture.height  # known before anything is unpacked
            require(pixels <= MAX_TOTAL_PIXELS, f"over {MAX_TOTAL_PIXELS:,} pixels in all")
            pictures.append(to_pil(picture))
        except (InputError, Image.DecompressionBombError) as error:
            raise InputError(f"picture {number}: {error}") from None
        except (binascii.Error, OSError, SyntaxError, ValueError):
            raise InputError(f"picture {number} is no {', '.join(FORMATS)} in base64") from None
    return pictures, targets


def _strings(request: Any, name: str) -> list[str]:
    values: Any = request.get(name) if isinstance(request, dict) else None
    require(isinstance(values, list), f"`{name}` must be a list")
    require(len(values) <= MAX_PICTURES, f"over {MAX_PICTURES} pictures in one request")
    require(all(isinstance(value, str) for value in values), f"`{name}` must hold strings")
    return values


def serve(inspector: Inspector, host: str, port: int, max_megabytes: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    inspector.read([])  # bad weights should fail now, not in the first request
    console.print(f"Serving on http://{host}:{listener.getsockname()[1]}")
    app = create_app(inspector, max_megabytes * 2**20)
    config = uvicorn.Config(app, log_level="warning", limit_concurrency=MAX_CONNECTIONS)
    uvicorn.Server(config).run([listener])
