"""Reading a request's body, within a size and a time."""

import asyncio
from http import HTTPStatus

from grpc import StatusCode
from starlette.requests import Request

from armada_py.server.web.refusals import Refusal
from armada_py.text import quoted

_PATIENCE_S = 30


async def read_body(request: Request, most_bytes: int, too_large: str) -> bytearray:
    def check_size(size_bytes: int) -> None:
        if size_bytes > most_bytes:
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, too_large, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    if (encoding := request.headers.get("content-encoding", "identity")) != "identity":
        cause = f"a body cannot be sent with the encoding {quoted(encoding)}"
        raise Refusal(StatusCode.INVALID_ARGUMENT, cause, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    check_size(int(request.headers.get("content-length", 0)))
    body, loop = bytearray(), asyncio.get_running_loop()
    try:
        async with asyncio.timeout(_PATIENCE_S) as patience:
            async for piece in request.stream():
                body += piece
                check_size(len(body))
                patience.reschedule(loop.time() + _PATIENCE_S)
    except TimeoutError:
        raise Refusal(StatusCode.DEADLINE_EXCEEDED, f"no more of the body came for {_PATIENCE_S} s") from None
    return body
