"""From an `authorization` header to a caller."""

import hmac

from armada_py.api.folder import owner_name
from armada_py.errors import AuthenticationError
from armada_py.server.auth.callers import ANONYMOUS, Caller, Permission
from armada_py.server.core import Core
from armada_py.server.settings import Settings


class Identities:
    def __init__(self, core: Core, settings: Settings) -> None:
        self._token = core.folder.ensure_token(settings.server_token).encode()
        self._settings = settings

    async def identify(self, header: str) -> Caller:
        scheme, _, secret = header.partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(secret.strip().encode(), self._token):
            return Caller(owner_name(), permissions=frozenset({Permission.ADMIN}))
        if self._settings.allow_anonymous:
            return Caller(ANONYMOUS, permissions=frozenset({Permission.ADMIN}))
        what = "the token is wrong" if header else "a token is needed"
        raise AuthenticationError(f"{what}: set ARMADA_TOKEN from the file `token` in the server's data folder")
