"""The token and the trusted authorities, which serve both the broker's port and the admin API's."""

import json
import os
import re
import socket
import ssl
from pathlib import Path

from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError, UnavailableError
from armada_py.log.pulsar_settings import PulsarSettings

OTHER_PROTOCOL = "it hung up, or speaks another protocol. Check the scheme and the port"
_TOKEN = re.compile(r"[!-~]+")


def read_token(settings: PulsarSettings) -> str | None:
    token = settings.token
    if settings.token_file:
        if token:
            raise InvalidInputError("give Pulsar's token or a file that holds it, not both")
        try:
            saved = Path(settings.token_file).read_bytes()
        except OSError as error:
            # Without the path, in case the token itself was given in its place.
            raise InvalidInputError(f"cannot read Pulsar's token file: {error.strerror}") from None
        token = saved.decode(json.detect_encoding(saved), "replace")
    elif not token:
        return None
    if not _TOKEN.fullmatch(token := token.strip()):
        raise InvalidInputError("Pulsar's token is empty, or holds characters that no token has")
    return token


def refusal(where: str, settings: PulsarSettings) -> AuthenticationError:
    if settings.token or settings.token_file:
        return AuthenticationError(f"{where} refused the token: it is wrong, or has expired")
    return AuthenticationError(f"{where} wants a token, and none was given")


def authorities_file(settings: PulsarSettings) -> str:
    """The client takes one file, and knows no default."""
    if path := settings.tls_ca or ssl.get_default_verify_paths().cafile:
        return path
    import certifi

    return certifi.where()


def tls_context(settings: PulsarSettings) -> ssl.SSLContext:
    path = authorities_file(settings)
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInputError(f"cannot read the authorities for Pulsar's TLS from {path}: {cause}") from error


def connection_failure(where: str, error: BaseException | str) -> ArmadaError:
    match error:
        case ssl.SSLCertVerificationError():
            return AuthenticationError(f"the certificate of {where} is not trusted: {error.verify_message}")
        case ssl.SSLError():
            cause = f"TLS failed ({error.reason}). Is this its port for TLS?"
        case socket.gaierror():
            cause = "no host has that name"
        case TimeoutError():
            cause = "it does not answer"
        case OSError(errno=int(number)):
            cause = os.strerror(number).lower()
        case _:
            cause = OTHER_PROTOCOL
    return UnavailableError(f"cannot reach {where}: {cause}")
