"""Which nodes a job may use: selectors, affinity, nodes to avoid, and taints, all as Kubernetes means them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armada_py.spec.backends import Backend
from armada_py.spec.fields import FieldError, Where
from armada_py.text import printable, quoted

HOSTNAME_LABEL = "kubernetes.io/hostname"
"""Every node has it. By default it is the node's name."""
NODE_NAME = "metadata.name"

_BARRING_EFFECTS = ("NoSchedule", "NoExecute")
_WHOLE_NUMBER = re.compile("[+-]?[0-9]{1,18}")


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = "NoSchedule"

    def __str__(self) -> str:
        return printable(f"{self.key}={self.value}" if self.value else self.key)


class Toleration(NamedTuple):
    """An empty key or effect, or a value of None, matches any."""

    key: str
    value: str | None
    effect: str

    def covers(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.value in (None, taint.value) and self.effect in ("", taint.effect)


class Selector(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        value = name if self.key == NODE_NAME else label_of(name, labels, self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists" | "DoesNotExist":
                return (value is None) == (self.operator == "DoesNotExist")
        numbers = [int(text) for text in (value, *self.values) if text and _WHOLE_NUMBER.fullmatch(text)]
        return len(numbers) == 2 and (numbers[0] > numbers[1] if self.operator == "Gt" else numbers[0] < numbers[1])

    def objection(self) -> str:
        """What a node that does not match is like, to follow "3 nodes"."""
        subject = "a name" if self.key == NODE_NAME else f"the label {self.key}"
        values = " or ".join(self.values[:5]) + " and more" * (len(self.values) > 5)
        named = f"the name {values}" if self.key == NODE_NAME else f"{subject}={values}"
        phrases = {
            "In": f"without {named}",
            "NotIn": f"with {named} (avoided)",
            "DoesNotExist": f"with {subject} (avoided)",
            "Gt": f"without {subject} above {values}",
            "Lt": f"without {subject} below {values}",
        }
        return printable(phrases.get(self.operator, f"without {subject}")[:200])


class Constraints(NamedTuple):
    required: tuple[Selector, ...] = ()
    alternatives: tuple[tuple[Selector, ...], ...] = ()
    """If there are any, a node must match all the selectors of one of them."""
    tolerations: tuple[Toleration, ...] = ()
    backend: Backend = Backend.PROCESSES

    def objection(self, name: str, labels: Mapping[str, str], taints: Sequence[Taint]) -> str:
        """What rules the node out, to follow "3 nodes", or "" if nothing does."""
        for selector in self.required:
            if not selector.matches(name, labels):
                return selector.objection()
        if self.alternatives and not any(
            selectors and all(each.matches(name, labels) for each in selectors) for selectors in self.alternatives
        ):
            return "outside its node affinity"
        for taint in taints:
            if taint.effect in _BARRING_EFFECTS and not any(each.covers(taint) for each in self.tolerations):
                return f"with the taint {str(taint)[:200]}"
        return ""


def label_of(name: str, labels: Mapping[str, str], key: str) -> str | None:
    return labels.get(key, name if key == HOSTNAME_LABEL else None)


def parse_taint(text: str, where: Where) -> Taint:
    """From `KEY`, `KEY=VALUE`, or either with `:EFFECT`, as kubectl writes them."""
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    if not key:
        raise FieldError(where, f"{quoted(text)} is not a taint. Write one like gpu or team=vision")
    if effect and effect not in _BARRING_EFFECTS:
        raise FieldError(where, f"{quoted(effect)} is not an effect. There are {' and '.join(_BARRING_EFFECTS)}")
    return Taint(key, value, effect or "NoSchedule")
