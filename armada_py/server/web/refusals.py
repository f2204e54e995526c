"""Errors over HTTP, in the form that Armada's gateway gives them."""

import math
from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from grpc import StatusCode
from starlette.responses import Response

from armada_py import logs
from armada_py.api.statuses import BUG, code_for
from armada_py.errors import ArmadaError, LimitError

_STATUSES = {
    StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    StatusCode.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    StatusCode.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    StatusCode.DEADLINE_EXCEEDED: HTTPStatus.REQUEST_TIMEOUT,
    StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    StatusCode.UNIMPLEMENTED: HTTPStatus.NOT_IMPLEMENTED,
    StatusCode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
}


class Refusal(Exception):
    def __init__(
        self, code: StatusCode, message: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self._code: int = code.value[0]
        self.message = message.encode(errors="replace").decode()
        self.status = HTTPStatus(status or _STATUSES.get(code, HTTPStatus.INTERNAL_SERVER_ERROR))
        self._headers = dict(headers or {})
        if code is StatusCode.UNAUTHENTICATED:
            self._headers["WWW-Authenticate"] = 'Bearer realm="armada", Basic realm="armada"'

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if not isinstance(error, ArmadaError):
            logs.error("a call failed", exc_info=error)
            return cls(StatusCode.UNKNOWN, BUG)
        wait_s = error.retry_after_s if isinstance(error, LimitError) else None
        return cls(code_for(error), str(error), headers={"Retry-After": str(math.ceil(wait_s))} if wait_s else None)

    def as_last_line(self) -> bytes:
        """For a stream whose status has been sent already."""
        codes = {"grpcCode": self._code, "httpCode": self.status.value, "httpStatus": self.status.phrase}
        return msgspec.json.encode({"error": codes | {"message": self.message}}) + b"\n"

    def as_response(self) -> Response:
        body = msgspec.json.encode({"error": self.message, "code": self._code, "message": self.message}) + b"\n"
        return Response(body, self.status, self._headers, "application/json")
