"""Errors that name their cause. The command line prints them without a traceback."""


class ArmadaError(Exception):
    """The base of every error that this package raises on purpose."""


class InvalidInputError(ArmadaError, ValueError):
    """A job, file, setting or argument is wrong. Nothing was changed."""


class NotFoundError(ArmadaError, LookupError):
    """A job, queue or server does not exist."""


class AuthenticationError(ArmadaError):
    """The token or password is missing, wrong, revoked or expired."""


class PermissionDeniedError(ArmadaError):
    """The server knows the caller, who may not do this. Nothing was changed."""


class LimitError(ArmadaError):
    """The request passes one of the server's limits, and none of it was taken."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
        """Set only if waiting this long is all that is needed."""


class UnavailableError(ArmadaError):
    """The server, log or views could not be reached. The call may have taken effect, and is safe to repeat."""


class StorageError(ArmadaError):
    """Stored data cannot be read or written: the disk is full, or a file is damaged or from a newer release."""
