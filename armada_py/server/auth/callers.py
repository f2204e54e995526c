"""Who is calling, and the words in which permission is given."""

from collections.abc import Iterable
from enum import StrEnum, auto

import msgspec

from armada_py.spec.fields import FieldError, Where
from armada_py.spec.names import check_subject_name
from armada_py.text import quoted, suggestion

EVERYONE = "everyone"
ANONYMOUS = "anonymous"


class Permission(StrEnum):
    """What holds for the whole cluster. All but the last four are Armada's."""

    SUBMIT_ANY_JOBS = auto()
    CANCEL_ANY_JOBS = auto()
    PREEMPT_ANY_JOBS = auto()
    REPRIORITIZE_ANY_JOBS = auto()
    WATCH_ALL_EVENTS = auto()
    CREATE_QUEUE = auto()
    DELETE_QUEUE = auto()
    CORDON_QUEUE = auto()
    EXECUTE_JOBS = auto()
    UPDATE_EXECUTOR_SETTINGS = auto()
    EXEC_ANY_JOBS = auto()
    READ_LOG = auto()
    READ_METRICS = auto()
    ADMIN = auto()


class Verb(StrEnum):
    """What a queue's definition grants."""

    SUBMIT = auto()
    CANCEL = auto()
    PREEMPT = auto()
    REPRIORITIZE = auto()
    WATCH = auto()
    EXEC = auto()


ON_ANY_QUEUE = {
    Verb.SUBMIT: Permission.SUBMIT_ANY_JOBS,
    Verb.CANCEL: Permission.CANCEL_ANY_JOBS,
    Verb.PREEMPT: Permission.PREEMPT_ANY_JOBS,
    Verb.REPRIORITIZE: Permission.REPRIORITIZE_ANY_JOBS,
    Verb.WATCH: Permission.WATCH_ALL_EVENTS,
    Verb.EXEC: Permission.EXEC_ANY_JOBS,
}


class Caller(msgspec.Struct, frozen=True):
    name: str
    groups: frozenset[str] = frozenset()
    permissions: frozenset[Permission] = frozenset()
    executor: str = ""
    """Set for an executor's token, which can do nothing but act as that executor."""
    token_digest: str = ""
    """Of the named token that it showed, if any."""

    @property
    def is_admin(self) -> bool:
        return Permission.ADMIN in self.permissions

    def has(self, permission: Permission) -> bool:
        return self.is_admin or permission in self.permissions


def check_user(name: str, where: Where) -> None:
    check_subject_name(name, where)
    if name == ANONYMOUS:
        raise FieldError(where, f'"{ANONYMOUS}" is the name of callers who show no credentials')


def check_permissions(names: Iterable[str], where: Where) -> None:
    known = [each.value for each in Permission]
    for name in names:
        if name not in known:
            advice = suggestion(name, known) or f" Choose from {', '.join(known)}."
            raise FieldError(where, f"{quoted(name)} is not a global permission.{advice}")
