"""OpenID Connect bearer tokens: JWTs that the configured issuer has signed for our audience."""

from typing import Any

import jwt

from armada_py.errors import AuthenticationError, InvalidInputError
from armada_py.server.auth.callers import check_user
from armada_py.server.auth.issuer import Issuer, Key
from armada_py.server.auth.settings import Oidc
from armada_py.text import quoted

_ALGORITHMS = (*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")
"""No HMAC, whose key a forger could take from the issuer's public ones, and no `none`."""
_CLOCK_SKEW_S = 60
_CAUSES = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is for another audience",
    jwt.InvalidIssuerError: "is from another issuer",
}
"""The library's own messages may quote the token."""


class Verifier:
    def __init__(self, settings: Oidc) -> None:
        self._settings = settings
        self._issuer = Issuer(settings.issuer)

    async def verify(self, token: str) -> tuple[str, list[str]]:
        """The user and its groups."""
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise _refusal("is not a JWT") from None
        algorithm = header.get("alg")
        if algorithm not in _ALGORITHMS:
            raise _refusal("is not signed with a public-key algorithm")
        for key in await self._issuer.keys(header.get("kid")):
            if key.get("alg", algorithm) == algorithm and (claims := self._claims(token, key, str(algorithm))):
                return self._user(claims), self._groups(claims)
        raise _refusal("is not signed with a key of the issuer")

    def _claims(self, token: str, key: Key, algorithm: str) -> dict[str, Any] | None:
        """None if the signature is not this key's."""
        try:
            return jwt.decode(
                token,
                jwt.PyJWK(key, algorithm),
                algorithms=[algorithm],
                audience=self._settings.audience,
                issuer=self._settings.issuer,
                leeway=_CLOCK_SKEW_S,
                options={"require": ["exp", "iss", "aud"]},
            )
        except jwt.InvalidSignatureError:
            return None
        except jwt.MissingRequiredClaimError as error:
            raise _refusal(f"lacks the claim {quoted(error.claim)}") from None
        except jwt.InvalidTokenError as error:
            raise _refusal(_CAUSES.get(type(error), "is malformed")) from None
        except (jwt.PyJWTError, ValueError, TypeError):  # A key of another kind, or a broken one.
            return None

    def _user(self, claims: dict[str, Any]) -> str:
        claim = self._settings.user_claim
        user = _claim(claims, claim)
        if claim == "email" and claims.get("email_verified") in (False, "false"):
            raise _refusal("has an email address that the issuer has not verified")
        try:
            check_user(user if isinstance(user, str) else "", ())
        except InvalidInputError:
            raise _refusal(f"has no usable name in the claim {quoted(claim)}") from None
        return str(user)

    def _groups(self, claims: dict[str, Any]) -> list[str]:
        groups = _claim(claims, self._settings.groups_claim)
        return [group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)]


def _claim(claims: object, path: str) -> object:
    """Dots lead into objects, unless a claim has that very name."""
    if not isinstance(claims, dict):
        return None
    first, dot, rest = path.partition(".")
    return claims.get(path) if path in claims or not dot else _claim(claims.get(first), rest)


def _refusal(what: str) -> AuthenticationError:
    return AuthenticationError(f"the OIDC token {what}")
