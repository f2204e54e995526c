"""Named tokens, passwords, and who the server takes the caller to be."""

import sys
from typing import Annotated

import typer

from armada_py.cli.options import Data, Format, Output, Url, seconds_in, split_commas
from armada_py.errors import InvalidInputError
from armada_py.text import printable, quoted

Name = Annotated[str, typer.Argument(metavar="NAME", help="The token's name, which is no secret.")]


def create(
    name: Name,
    user: Annotated[
        str | None, typer.Option("--user", metavar="NAME", help="Whom it stands for. By default, its own name.")
    ] = None,
    group: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A group that it is in. Repeat it.")] = None,
    permission: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A global permission, such as watch_all_events or admin.")
    ] = None,
    executor: Annotated[
        str | None, typer.Option(metavar="NAME", help="It can only act as the executor with this --name.")
    ] = None,
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 12h or 90d. By default, never.")] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Make a token, and print it.

    It cannot be shown again: the cluster keeps only its hash. It may do what queues grant to its user and groups.
    """
    import msgspec

    from armada_py.api import token_calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, remark

    for flag, value in (("--user", user), ("--executor", executor)):
        if value == "":  # An unset shell variable must not give another kind of token.
            raise InvalidInputError(f"{flag}: it is empty")
    lifetime_s = seconds_in("--expires", expires)
    if lifetime_s is not None and not 0 < lifetime_s <= token_calls.MAX_LIFETIME_S:
        raise InvalidInputError("--expires: it must be more than 0, and at most 100 years")
    token = token_calls.new_token()
    request = token_calls.CreateToken(
        name,
        token_calls.digest_of(token),
        user or "",
        group or [],
        split_commas(permission),
        executor or "",
        lifetime_s,
    )
    info = call(url, data, request)
    if output is Format.JSON:
        print_json({"token": token, **msgspec.structs.asdict(info)})
    else:
        print(token)
        remark(f"Created token {name}. Keep it now: it cannot be shown again")


def show_all(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """List the tokens that have not been revoked."""
    from armada_py.api.token_calls import ListTokens
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import local_time, print_json, print_table

    tokens = call(url, data, ListTokens(), only_reads=True)
    if output is Format.JSON:
        print_json(tokens)
        return
    print_table(
        ("token", "user", "groups", "permissions", "executor", "created by", "expires"),
        (
            (
                each.name,
                None if each.executor else each.user,
                ",".join(each.groups),
                ",".join(each.permissions),
                each.executor,
                each.created_by,
                local_time(each.expires),
            )
            for each in tokens
        ),
    )


def revoke(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Revoke a token, on every server. Jobs that it submitted go on."""
    from armada_py.api.token_calls import RevokeToken
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json

    was_in_force = call(url, data, RevokeToken(name))
    if output is Format.JSON:
        print_json({"name": name, "revoked": was_in_force})
    else:
        print(f"Revoked token {printable(name)}" if was_in_force else f"Token {printable(name)} was already revoked")


def whoami(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show who the server takes you for, and what you may do."""
    from armada_py.api.token_calls import WhoAmI
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json

    who = call(url, data, WhoAmI(), only_reads=True)
    if output is Format.JSON:
        print_json(who)
        return
    lists = {"groups": who.groups, "permissions": who.permissions}
    lists |= {f"queue {quoted(queue)}": verbs for queue, verbs in who.queues.items()}
    print(printable(f"executor: {who.executor}" if who.executor else f"user: {who.user}"))
    for heading, names in lists.items():
        if names:
            print(printable(f"{heading}: {', '.join(names)}"))


def hash_password() -> None:
    """Hash a password, for `auth.users` in the settings.

    It is asked for, or is the first line of standard input.
    """
    from armada_py.server.auth import passwords

    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        try:
            password = sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise InvalidInputError("the password is not UTF-8") from None
    if not password or "\0" in password:
        raise InvalidInputError("give the password as one line of UTF-8 on standard input")
    print(passwords.hash_password(password))
