"""Our errors as gRPC statuses, and back."""

import math
from collections.abc import Iterable

from grpc import StatusCode

from armada_py.errors import (
    ArmadaError,
    AuthenticationError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    StorageError,
    UnavailableError,
)

SERVED = ("armada-py", "1")
"""Metadata on a stream's headers and on an error, which tells the server's word from a broken connection's."""
BUG = "the server hit a bug; its log has the details"
_RETRY_AFTER = "retry-after-ms"

_CODES: dict[type[ArmadaError], StatusCode] = {
    InvalidInputError: StatusCode.INVALID_ARGUMENT,
    NotFoundError: StatusCode.NOT_FOUND,
    AuthenticationError: StatusCode.UNAUTHENTICATED,
    PermissionDeniedError: StatusCode.PERMISSION_DENIED,
    LimitError: StatusCode.RESOURCE_EXHAUSTED,
    UnavailableError: StatusCode.UNAVAILABLE,
    StorageError: StatusCode.INTERNAL,
}
_ERRORS = {code: error for error, code in _CODES.items()}


def code_for(error: ArmadaError) -> StatusCode:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), StatusCode.UNKNOWN)


def too_large(most_bytes: int) -> str:
    return f"the request is larger than the {most_bytes:,} bytes that limits.requestSize allows"


def metadata_for(error: ArmadaError) -> tuple[tuple[str, str], ...]:
    if isinstance(error, LimitError) and error.retry_after_s is not None:
        return SERVED, (_RETRY_AFTER, str(math.ceil(1000 * error.retry_after_s)))
    return (SERVED,)


def error_for(code: StatusCode, message: str, metadata: Iterable[tuple[str, str | bytes]] = ()) -> ArmadaError:
    if code is StatusCode.RESOURCE_EXHAUSTED and (wait_ms := dict(metadata).get(_RETRY_AFTER)):
        return LimitError(message, int(wait_ms) / 1000)
    return _ERRORS.get(code, ArmadaError)(message)
