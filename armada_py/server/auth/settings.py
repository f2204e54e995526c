"""The `auth` section of the settings."""

import ipaddress
import urllib.parse
from typing import Annotated

import msgspec

from armada_py.server.auth.callers import check_permissions, check_user
from armada_py.server.auth.passwords import is_hash
from armada_py.spec.fields import FieldError
from armada_py.spec.names import check_subject_name
from armada_py.spec.settings import SECRET


class User(msgspec.Struct, frozen=True):
    password_hash: str
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not is_hash(self.password_hash):  # It is not shown, since it may well be the password.
            raise FieldError(("password_hash",), "it is not a hash. Make one with `armada hash-password`")
        for index, group in enumerate(self.groups):
            check_subject_name(group, ("groups", index))


class Oidc(msgspec.Struct, frozen=True):
    issuer: str
    audience: str
    user_claim: str = "sub"
    groups_claim: str = "groups"

    def __post_init__(self) -> None:
        if not is_safe_url(self.issuer):
            raise FieldError(("issuer",), "it must be an https:// URL, or http:// on loopback, and name no user")
        for field in ("audience", "user_claim", "groups_claim"):
            if not getattr(self, field):
                raise FieldError((field,), "must not be empty")


class AuthSettings(msgspec.Struct, frozen=True):
    users: Annotated[dict[str, User], SECRET] = {}
    """For HTTP Basic."""
    oidc: Oidc | None = None
    permissions: dict[str, tuple[str, ...]] = {}
    """The groups that have each global permission."""
    anonymous: tuple[str, ...] | None = None
    """The global permissions of anonymous callers, where those are allowed. By default, all."""

    def __post_init__(self) -> None:
        for name in self.users:
            check_user(name, ("users", name))
            if ":" in name:
                raise FieldError(("users", name), "HTTP Basic cannot carry a name with a colon")
        for permission, groups in self.permissions.items():
            check_permissions([permission], ("permissions", permission))
            for index, group in enumerate(groups):
                check_subject_name(group, ("permissions", permission, index))
        check_permissions(self.anonymous or (), ("anonymous",))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_safe_url(url: str) -> bool:
    """Whether what is fetched from it cannot have been changed on the way."""
    try:
        parts = urllib.parse.urlsplit(url)
        is_whole = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return is_whole and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or "")))
