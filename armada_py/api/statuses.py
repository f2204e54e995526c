"""Our errors as gRPC statuses, and back."""

from grpc import StatusCode

from armada_py.errors import (
    ArmadaError,
    AuthenticationError,
    InvalidInputError,
    NotFoundError,
    PermissionDeniedError,
    StorageError,
    UnavailableError,
)

SERVED = ("armada-py", "1")
"""Metadata on a stream's headers and on an error, which tells the server's word from a broken connection's."""

_CODES: dict[type[ArmadaError], StatusCode] = {
    InvalidInputError: StatusCode.INVALID_ARGUMENT,
    NotFoundError: StatusCode.NOT_FOUND,
    AuthenticationError: StatusCode.UNAUTHENTICATED,
    PermissionDeniedError: StatusCode.PERMISSION_DENIED,
    UnavailableError: StatusCode.UNAVAILABLE,
    StorageError: StatusCode.INTERNAL,
}
_ERRORS = {code: error for error, code in _CODES.items()} | {StatusCode.RESOURCE_EXHAUSTED: InvalidInputError}


def code_for(error: ArmadaError) -> StatusCode:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), StatusCode.UNKNOWN)


def error_for(code: StatusCode, message: str) -> ArmadaError:
    return _ERRORS.get(code, ArmadaError)(message)
