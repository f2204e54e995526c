"""Who is signed in. A cookie holds only a random name, since a browser sends it to every port of the host."""

import hmac
import secrets
import time

LIFE_S = 7 * 86400
_MOST = 10_000


class Sessions:
    """Each keeps the `authorization` that began it, which the gate checks again for every page."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, float]] = {}
        self._invitation: tuple[str, str] | None = None

    def invite(self, authorization: str) -> str:
        """A code that stands for these credentials while this process lives."""
        self._invitation = secrets.token_urlsafe(24), authorization
        return self._invitation[0]

    def invited_by(self, code: str) -> str | None:
        if self._invitation and hmac.compare_digest(code.encode(), self._invitation[0].encode()):
            return self._invitation[1]
        return None

    def begin(self, authorization: str) -> str:
        if len(self._open) >= _MOST:
            del self._open[next(iter(self._open))]
        self._open[name := secrets.token_urlsafe(32)] = authorization, time.time() + LIFE_S
        return name

    def authorization_of(self, name: str) -> str:
        authorization, ends_s = self._open.get(name, ("", 0))
        return authorization if time.time() < ends_s else ""

    def end(self, name: str) -> None:
        self._open.pop(name, None)
