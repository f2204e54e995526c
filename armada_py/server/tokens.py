"""Making, listing and revoking named tokens. They are control events, so every server on the log knows them."""

import time

from armada_py.api.token_calls import CallerInfo, CreateToken, ListTokens, RevokeToken, TokenInfo, WhoAmI
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import Event, build, pb
from armada_py.server.auth.callers import Permission, check_permissions, check_user
from armada_py.server.core import Core
from armada_py.spec.names import check_executor_name, check_subject_name
from armada_py.state.model import Token
from armada_py.text import quoted, suggestion
from armada_py.views.info import moment

_MAX_GROUPS = 100


async def create(core: Core, request: CreateToken, user: str) -> TokenInfo:
    _check(request)
    await core.fresh_state()
    if request.digest not in core.state.control.tokens and request.name not in _in_force(core):
        now_ns = time.time_ns()
        issued = pb.TokenIssued(
            digest=request.digest,
            name=request.name,
            user=request.user or request.name,
            groups=sorted(set(request.groups)),
            permissions=sorted(set(request.permissions)),
            executor_id=request.executor,
            issued_by=user,
            issued_ns=now_ns,
            expires_ns=now_ns + int(request.lifetime_s * build.NS_PER_S) if request.lifetime_s else 0,
        )
        await core.publish_control(Event(tokenIssued=issued), user)
    # Of two that were made under one name at once, the fold has kept the first.
    token = _in_force(core).get(request.name)
    if token is None or token.digest != request.digest:
        raise InvalidInputError(f"a token is already named {quoted(request.name)}. Revoke it, or choose another name")
    return _info(token)


async def revoke(core: Core, request: RevokeToken, user: str) -> bool:
    await core.fresh_state()
    in_force = _in_force(core)
    if token := in_force.get(request.name):
        await core.publish_control(Event(tokenRevoked=pb.TokenRevoked(digest=token.digest)), user)
    elif all(each.name != request.name for each in core.state.control.tokens.values()):
        advice = suggestion(request.name, in_force) or " `armada get tokens` lists them."
        raise NotFoundError(f"no token has that name.{advice}")  # What was typed may be the token itself.
    return token is not None


async def list_tokens(core: Core, _request: ListTokens, _user: str) -> list[TokenInfo]:
    await core.fresh_state()
    return [_info(token) for _, token in sorted(_in_force(core).items())]


async def who_am_i(_core: Core, _request: WhoAmI, user: str) -> CallerInfo:
    """This is the answer for whoever holds the data folder. The gate puts any other caller's in its place."""
    return CallerInfo(user=user, permissions=[Permission.ADMIN.value])


def _check(request: CreateToken) -> None:
    check_subject_name(request.name, ("name",))
    check_user(request.user or request.name, ("user",))
    if len(request.groups) > _MAX_GROUPS:
        raise InvalidInputError(f"group: {len(request.groups):,} are named; the limit is {_MAX_GROUPS}")
    for group in request.groups:
        check_subject_name(group, ("group",))
    check_permissions(request.permissions, ("permission",))
    if request.executor:
        check_executor_name(request.executor)
        if request.user or request.groups or request.permissions:
            raise InvalidInputError("an executor's token has no user, groups or permissions")


def _in_force(core: Core) -> dict[str, Token]:
    """By name. One that has expired keeps its name until it is revoked."""
    return {token.name: token for token in core.state.control.tokens.values() if not token.revoked}


def _info(token: Token) -> TokenInfo:
    return TokenInfo(
        name=token.name,
        user=token.user,
        groups=list(token.groups),
        permissions=list(token.permissions),
        executor=token.executor or None,
        created_by=token.issued_by,
        created=moment(token.issued_ns),
        expires=moment(token.expires_ns),
    )
