"""From an `authorization` header to a caller. No error or log line quotes any part of the header."""

from __future__ import annotations

import base64
import hmac
import importlib.util
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from armada_py.api.folder import owner_name
from armada_py.api.token_calls import PREFIX, digest_of
from armada_py.errors import AuthenticationError, InvalidInputError
from armada_py.server.auth.callers import ANONYMOUS, EVERYONE, Caller, Permission
from armada_py.server.auth.passwords import Passwords
from armada_py.server.auth.settings import Oidc
from armada_py.server.core import Core
from armada_py.server.settings import Settings
from armada_py.state.model import Token
from armada_py.text import quoted

if TYPE_CHECKING:
    from armada_py.server.auth.oidc import Verifier

_ADVICE = (
    "set ARMADA_TOKEN from `armada create token`, or from the file `token` in the server's data folder."
    " Other clients send it as `Authorization: Bearer TOKEN`"
)


class Identities:
    def __init__(self, core: Core, settings: Settings) -> None:
        self._core = core
        self._auth = auth = settings.auth
        self._owners_digest = digest_of(core.folder.ensure_token(settings.server_token))
        self._owner = self._caller(owner_name(), (), [Permission.ADMIN])
        granted = [Permission.ADMIN] if auth.anonymous is None else auth.anonymous
        self._anonymous = self._caller(ANONYMOUS, (), granted) if settings.allow_anonymous else None
        self._passwords = Passwords()
        self._verifier = _verifier(auth.oidc) if auth.oidc else None

    async def identify(self, header: str) -> Caller:
        if self._anonymous and not header:
            return self._anonymous
        try:
            return await self._from_header(header)
        except AuthenticationError:
            # Armada's clients may carry credentials that mean nothing here, and would get in by dropping them.
            if self._anonymous and self._anonymous.is_admin:
                return self._anonymous
            raise

    def confirm(self, caller: Caller) -> None:
        """Raises if its token has been revoked or has expired, as far as the log has been read."""
        if caller.token_digest:
            _check_in_force(self._core.state.control.tokens[caller.token_digest])

    async def _from_header(self, header: str) -> Caller:
        scheme, _, secret = header.strip().partition(" ")
        scheme, secret = scheme.lower(), secret.strip()
        if scheme == "basic":
            return await self._from_basic(secret)
        if scheme == "bearer":
            if caller := await self._from_token(secret):
                return caller
            if self._verifier and secret.count(".") == 2:
                return self._caller(*await self._verifier.verify(secret))
        raise AuthenticationError(f"{'the token is wrong' if header else 'a token is needed'}: {_ADVICE}")

    async def _from_basic(self, encoded: str) -> Caller:
        """A token serves as a password under any name, for browsers and for clients that know only Basic."""
        try:
            name, _, password = base64.b64decode(encoded, validate=True).decode().partition(":")
        except ValueError:
            raise AuthenticationError("the Basic credentials are not USER:PASSWORD, in UTF-8 and Base64") from None
        if caller := await self._from_token(password):
            return caller
        user = self._auth.users.get(name)
        if self._auth.users and await self._passwords.fits(password, user.password_hash if user else None) and user:
            return self._caller(name, user.groups)
        raise AuthenticationError("the user or the password is wrong")

    async def _from_token(self, secret: str) -> Caller | None:
        digest = digest_of(secret)
        if hmac.compare_digest(digest, self._owners_digest):
            return self._owner
        if not secret.startswith(PREFIX):
            return None
        if digest not in self._core.state.control.tokens:
            await self._core.fresh_state()  # Another server may just have made it.
        if (token := self._core.state.control.tokens.get(digest)) is None:
            return None
        _check_in_force(token)
        if token.executor:
            return Caller(token.user, executor=token.executor, token_digest=digest)
        return self._caller(token.user, token.groups, token.permissions, digest)

    def _caller(self, name: str, groups: Iterable[str], own: Iterable[str] = (), digest: str = "") -> Caller:
        groups = frozenset((*groups, EVERYONE))
        granted = {*own, *(each for each, holders in self._auth.permissions.items() if not groups.isdisjoint(holders))}
        return Caller(name, groups, frozenset(each for each in Permission if each in granted), token_digest=digest)


def _check_in_force(token: Token) -> None:
    if token.revoked:
        raise AuthenticationError(f"token {quoted(token.name)} has been revoked")
    if token.expires_ns and token.expires_ns <= time.time_ns():
        raise AuthenticationError(f"token {quoted(token.name)} has expired")


def _verifier(settings: Oidc) -> Verifier:
    if not all(map(importlib.util.find_spec, ("jwt", "cryptography"))):
        raise InvalidInputError("auth.oidc needs the package's `oidc` extra: install armada-py[oidc]")
    from armada_py.server.auth.oidc import Verifier

    return Verifier(settings)
