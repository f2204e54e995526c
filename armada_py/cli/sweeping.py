"""The `queues`, `executor` and `node` forms of `cancel` and `preempt`."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from armada_py.cli.options import split_commas
from armada_py.cli.queues import QueueChoice
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.text import quoted, suggestion

if TYPE_CHECKING:
    from armada_py.api.calls import Api
    from armada_py.api.operator_calls import Selection
    from armada_py.state.states import JobState

FORMS = ("queue", "queues", "executor", "node")
USAGE = "queues QUEUE... | executor NAME | node NAME"

Classes = Annotated[
    list[str] | None, typer.Option("--priority-classes", "-p", metavar="CLASS,...", help="Only jobs of these.")
]
AllClasses = Annotated[bool, typer.Option("--all-priority-classes", "-a", help="Jobs of any priority class.")]
Queues = Annotated[
    list[str] | None, typer.Option("--queues", "-q", metavar="NAME,...", help="On an executor or node, only these.")
]
Pools = Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="Only jobs in these pools.")]
Executor = Annotated[str, typer.Option("--executor", "-e", metavar="NAME", help="The node's.", show_default=False)]


class Sweep(NamedTuple):
    """The flags that go with these forms alone."""

    classes: list[str] | None
    all_classes: bool
    queues: list[str] | None
    pools: list[str] | None
    executor: str
    match_labels: list[str] | None
    inverse: bool
    only_cordoned: bool
    dry_run: bool

    def applies_to(self, words: list[str]) -> bool:
        if words[0] not in FORMS and any(self):
            raise InvalidInputError(f"those flags go with one of these forms: {USAGE}")
        return words[0] in FORMS

    async def selection(self, api: "Api", words: list[str], states: "tuple[JobState, ...]" = ()) -> "Selection | None":
        """None if no queue is chosen."""
        from armada_py.api.operator_calls import Selection

        form, *names = words
        if bool(self.classes) == self.all_classes:
            raise InvalidInputError("give either --priority-classes or --all-priority-classes")
        if self.executor and form != "node":
            raise InvalidInputError("--executor goes with `node NAME`")
        choice = QueueChoice(names, self.match_labels, self.inverse, self.only_cordoned)
        classes, pools = tuple(split_commas(self.classes)), tuple(split_commas(self.pools))
        if form.startswith("queue"):
            if self.queues:
                raise InvalidInputError("--queues goes with an executor or a node. Write `queues QUEUE...`")
            queues = tuple(await choice.required(api))
            return Selection(queues, "", "", classes, pools, states) if queues else None
        if len(names) != 1 or not names[0] or any(choice[1:]):
            raise InvalidInputError(f"name one {form}, and choose among its queues with --queues")
        executor, node = (names[0], "") if form == "executor" else (await self._owner(api, names[0]), names[0])
        return Selection(tuple(split_commas(self.queues)), executor, node, classes, pools, states)

    async def _owner(self, api: "Api", node: str) -> str:
        from armada_py.api import calls

        if self.executor:
            return self.executor
        owners = {each.name: each.executor for each in await api.call(calls.ListNodes())}
        if node not in owners:
            raise NotFoundError(f"node {quoted(node)} does not exist.{suggestion(node, owners)}")
        return owners[node]
