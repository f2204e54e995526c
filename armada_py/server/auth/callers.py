"""Who is calling, and the words in which permission is given."""

from enum import StrEnum, auto

import msgspec

EVERYONE = "everyone"
ANONYMOUS = "anonymous"


class Permission(StrEnum):
    """What holds for the whole cluster. All but the last two are Armada's."""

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
    READ_LOG = auto()
    ADMIN = auto()


class Verb(StrEnum):
    """What a queue's definition grants."""

    SUBMIT = auto()
    CANCEL = auto()
    PREEMPT = auto()
    REPRIORITIZE = auto()
    WATCH = auto()


ON_ANY_QUEUE = {
    Verb.SUBMIT: Permission.SUBMIT_ANY_JOBS,
    Verb.CANCEL: Permission.CANCEL_ANY_JOBS,
    Verb.PREEMPT: Permission.PREEMPT_ANY_JOBS,
    Verb.REPRIORITIZE: Permission.REPRIORITIZE_ANY_JOBS,
    Verb.WATCH: Permission.WATCH_ALL_EVENTS,
}


class Caller(msgspec.Struct, frozen=True):
    name: str
    groups: frozenset[str] = frozenset()
    permissions: frozenset[Permission] = frozenset()
    executor: str = ""
    """Set for an executor's token, which can do nothing but act as that executor."""
    token_id: str = ""
    """Of the named token that it showed, if any."""

    @property
    def is_admin(self) -> bool:
        return Permission.ADMIN in self.permissions

    def has(self, permission: Permission) -> bool:
        return self.is_admin or permission in self.permissions
