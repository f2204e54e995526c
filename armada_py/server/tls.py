"""The server's certificate: the operator's, or one of its own making that clients know by its fingerprint."""

import ssl
import subprocess
from pathlib import Path

import msgspec

from armada_py.api.folder import DataFolder
from armada_py.api.pinning import PINNED_NAME, fingerprint_of
from armada_py.errors import InvalidInputError
from armada_py.server.settings import Settings

_MAKE = (
    *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-sha256", "-days", "36500"),
    *("-subj", f"/CN={PINNED_NAME}", "-addext", f"subjectAltName=DNS:{PINNED_NAME}"),
    *("-keyout", "/dev/stdout", "-out", "/dev/stdout"),
)


class Certificate(msgspec.Struct, frozen=True):
    key: bytes
    chain: bytes
    files: tuple[Path, Path]
    """Of the chain and the key."""
    fingerprint: str = ""
    """Only for one of our own making."""


def certificate_for(folder: DataFolder, settings: Settings) -> Certificate:
    if settings.tls_cert and settings.tls_key:
        return _load(Path(settings.tls_cert), Path(settings.tls_key))
    if settings.tls_cert or settings.tls_key:
        raise InvalidInputError("give both --tls-cert and --tls-key, or neither")
    own = folder.path / "tls.pem"
    if not own.exists():
        folder.write(own, _make())
    both = _load(own, own).chain
    chain = both[both.index(ssl.PEM_HEADER.encode()) :]
    return Certificate(both, chain, (own, own), fingerprint_of(ssl.PEM_cert_to_DER_cert(chain.decode().strip())))


def _load(chain: Path, key: Path) -> Certificate:
    """gRPC would only say that it cannot bind the port."""
    try:
        certificate = Certificate(key.read_bytes(), chain.read_bytes(), (chain, key))
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, password="")
    except ssl.SSLError:
        raise InvalidInputError(f"{chain} and {key} are not a PEM certificate and its unencrypted key") from None
    except OSError as error:
        raise InvalidInputError(f"{error.filename}: {error.strerror}") from None
    return certificate


def _make() -> bytes:
    try:
        return subprocess.run(_MAKE, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout
    except (OSError, subprocess.CalledProcessError):
        raise InvalidInputError(
            "making a certificate needs `openssl`. Install it, or give --tls-cert and --tls-key"
        ) from None
