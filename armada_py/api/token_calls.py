"""The calls about named tokens. A client makes the token itself, and the server is told only its digest."""

import hashlib
import secrets
from datetime import datetime
from typing import Annotated

import msgspec

from armada_py.api.calls import Call

PREFIX = "armada_"
"""It tells a named token from an issuer's, and lets a scanner find one that has leaked."""
MAX_LIFETIME_S = 100 * 365 * 86400


class TokenInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    user: str
    groups: list[str]
    permissions: list[str]
    executor: str | None
    created_by: str
    created: datetime | None
    expires: datetime | None


class CallerInfo(msgspec.Struct, frozen=True, kw_only=True):
    user: str
    groups: list[str] = []
    permissions: list[str] = []
    executor: str | None = None
    queues: dict[str, list[str]] = {}
    """The verbs that each queue's definition grants it."""


class CreateToken(Call[TokenInfo], frozen=True):
    name: str
    digest: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    user: str = ""
    """By default, the token's name."""
    groups: list[str] = msgspec.field(default_factory=list)
    permissions: list[str] = msgspec.field(default_factory=list)
    executor: str = ""
    lifetime_s: Annotated[float, msgspec.Meta(gt=0, le=MAX_LIFETIME_S)] | None = None


class RevokeToken(Call[bool], frozen=True):
    """Answers whether it was in force until now."""

    name: str


class ListTokens(Call[list[TokenInfo]], frozen=True):
    pass


class WhoAmI(Call[CallerInfo], frozen=True):
    pass


def new_token() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def digest_of(token: str) -> str:
    """A token is 256 random bits, so a fast hash without salt gives nothing away."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
