"""armadactl's file of servers and credentials."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import msgspec

from armada_py.errors import AuthenticationError, InvalidInputError, NotFoundError
from armada_py.spec.document import load_settings
from armada_py.text import quoted, suggestion

_PLAIN_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_CURRENT_LINE = re.compile(rb"^(\xef\xbb\xbf)?current[-_]?context[ \t]*:[^\r\n]*", re.IGNORECASE | re.MULTILINE)


class Basic(msgspec.Struct, frozen=True):
    username: str = ""
    password: str = ""


class Variable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class Exec(msgspec.Struct, frozen=True):
    """A program that prints a bearer token."""

    cmd: str = ""
    args: list[str] = []
    env: list[Variable] = []


class OpenId(msgspec.Struct, frozen=True):
    provider_url: str = ""


class Connection(msgspec.Struct, frozen=True, rename="camel"):
    armada_url: str = ""
    force_no_tls: bool = False
    basic_auth: Basic = Basic()
    exec_auth: Exec = msgspec.field(default_factory=Exec)
    open_id_auth: OpenId = OpenId()
    open_id_device_auth: OpenId = OpenId()
    open_id_password_auth: OpenId = OpenId()
    open_id_client_credentials_auth: OpenId = OpenId()


class File(Connection, frozen=True, rename="camel"):
    """One without contexts has the keys of a connection at its top."""

    current_context: str = ""
    contexts: dict[str, Connection] = {}

    def connection(self, name: str | None) -> Connection:
        if not (name := name or self.current_context):
            return self
        if name not in self.contexts:
            advice = suggestion(name, self.contexts) or " `armada config get-contexts` lists them."
            raise NotFoundError(f"armadactl's config has no context {quoted(name)}.{advice}")
        return self.contexts[name]


def load(path: Path) -> File:
    """armadactl has more keys than these, so an unknown one gets no warning."""
    return load_settings(path, File)[0]


def environment_for(url: str, connection: Connection) -> dict[str, str]:
    """Credentials that are in the environment already win over the file's."""
    is_plain = connection.force_no_tls or url.rpartition(":")[0].lower() in _PLAIN_HOSTS
    server = {"ARMADA_URL": url if is_plain or "://" in url else f"tls://{url}"}
    if os.environ.get("ARMADA_TOKEN") or os.environ.get("ARMADA_USER"):
        return server
    if connection.basic_auth.username:
        return server | {
            "ARMADA_USER": connection.basic_auth.username,
            "ARMADA_PASSWORD": connection.basic_auth.password,
        }
    if connection.exec_auth.cmd:
        return server | {"ARMADA_TOKEN": _token_from(connection.exec_auth)}
    for field in msgspec.structs.fields(Connection):
        if getattr(getattr(connection, field.name), "provider_url", ""):
            raise AuthenticationError(
                f"{field.encode_name} is not supported. Get the token with execAuth, or put it in ARMADA_TOKEN"
            )
    return server


def _token_from(program: Exec) -> str:
    """It keeps the terminal, on which it may ask its user to sign in."""
    environment = os.environ | {each.name: each.value for each in program.env}
    try:
        done = subprocess.run([program.cmd, *program.args], env=environment, stdout=subprocess.PIPE, check=False)
    except (OSError, ValueError) as error:
        raise AuthenticationError(f"execAuth: cannot run {quoted(program.cmd)}: {error}") from None
    if done.returncode:
        raise AuthenticationError(f"execAuth: {quoted(program.cmd)} exited with code {done.returncode}")
    if not re.fullmatch(rb"[!-~]+", token := done.stdout.strip()):
        raise AuthenticationError(f"execAuth: {quoted(program.cmd)} must print a token, and nothing else")
    return token.decode()


def make_current(path: Path, name: str) -> None:
    """Changes one line, so that comments and layout stay."""
    before = load(path)
    before.connection(name or " ")
    path, line = path.resolve(), f"currentContext: {json.dumps(name)}".encode()
    text, count = _CURRENT_LINE.subn(lambda match: (match[1] or b"") + line, path.read_bytes(), count=1)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.write_bytes(text if count else text.rstrip(b"\n") + b"\n" + line + b"\n")
        draft.chmod(path.stat().st_mode)
        try:
            is_right = load(draft) == msgspec.structs.replace(before, current_context=name)
        except InvalidInputError:
            is_right = False
        if not is_right:
            raise InvalidInputError(f"{path} is not plain YAML in UTF-8, so set its currentContext in an editor")
        draft.replace(path)
