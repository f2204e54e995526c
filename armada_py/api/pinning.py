"""Trusting a server's own certificate by its fingerprint, which travels in the server's URL."""

import hashlib
import socket
import ssl

from armada_py.errors import AuthenticationError, UnavailableError

PINNED_NAME = "armada-py"
"""What such a certificate is made out to, since the server cannot know by which names it will be reached."""
_TIMEOUT_S = 10


def fingerprint_of(der: bytes) -> str:
    return hashlib.sha256(der).hexdigest()[:32]


def pinned_certificate(address: str, fingerprint: str) -> bytes:
    """The certificate that the server shows, if it is the right one. Nothing is sent before that is known."""
    host, _, port = address.rpartition(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with (
            socket.create_connection((host.strip("[]"), int(port)), _TIMEOUT_S) as plain,
            context.wrap_socket(plain) as tls,
        ):
            der = tls.getpeercert(binary_form=True) or b""
    except OSError as error:
        cause = "it does not speak TLS" if isinstance(error, ssl.SSLError) else error.strerror or "no answer"
        raise UnavailableError(f"cannot reach a server at {address}: {cause}") from None
    if fingerprint_of(der) != fingerprint:
        raise AuthenticationError(f"the certificate of {address} does not have the fingerprint that the URL gives")
    return ssl.DER_cert_to_PEM_cert(der).encode()
