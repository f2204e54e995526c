"""Passwords for HTTP Basic. The settings hold only their scrypt hashes."""

import asyncio
import hashlib
import hmac
import re
import secrets

from armada_py.errors import UnavailableError

_STORED = re.compile("scrypt1:([0-9a-f]{32}):([0-9a-f]{64})")
"""The version, which fixes the costs, then the salt and the hash."""
_NOBODYS = f"scrypt1:{'0' * 32}:{'0' * 64}"
_MAX_WAITING = 32


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(16)
    hashed = hashlib.scrypt(password.encode(errors="surrogateescape"), salt=salt, n=1 << 14, r=8, p=5, dklen=32)
    return f"scrypt1:{salt.hex()}:{hashed.hex()}"


def is_hash(text: str) -> bool:
    return _STORED.fullmatch(text) is not None


class Passwords:
    """A hash is slow on purpose. So a right password is hashed once, and wrong ones take turns on one thread."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._proven: dict[str, bytes] = {}
        """For each stored hash, a quick digest of the password that fitted it."""
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def fits(self, password: str, stored: str | None) -> bool:
        """An unknown user has no stored hash, and takes as long to refuse as any other."""
        stored = stored or _NOBODYS
        digest = hmac.digest(self._key, password.encode(errors="surrogateescape"), "sha256")
        if self._is_proven(stored, digest):
            return True
        if self._waiting >= _MAX_WAITING:
            raise UnavailableError("too many passwords are being checked; try again")
        self._waiting += 1
        try:
            async with self._turn:
                salt = bytes.fromhex(stored.split(":")[1])
                if not self._is_proven(stored, digest) and hmac.compare_digest(
                    await asyncio.to_thread(hash_password, password, salt), stored
                ):
                    self._proven[stored] = digest
        finally:
            self._waiting -= 1
        return self._is_proven(stored, digest)

    def _is_proven(self, stored: str, digest: bytes) -> bool:
        return hmac.compare_digest(self._proven.get(stored, b""), digest)
