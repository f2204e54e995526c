"""Errors in the words of the command line: a value under its flag, and a misplaced command where it is."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from armada_py.errors import InvalidInputError

_FLAGS = {
    "resources": "--resource",
    "items": "--items-from",
    "tolerations": "--tolerate",
    "directives": "--directive",
    "ports": "--port",
    "limits": "--limit",
}
_ELSEWHERE = {
    "get jobs": "jobs",
    "get nodes": "nodes",
    "get executors": "nodes",
    "get usage": "usage",
    "service list": "get services",
    "delete job": "cancel JOB",
    "delete store": "run --directive '#DW destroy_persistent name=NAME' -- true",
    "cordon node": "cordon executor NAME",
    "uncordon node": "uncordon executor NAME",
    "drain node": "drain executor NAME",
}


def flag_for(field: str) -> str:
    return _FLAGS.get(field, "--" + field.replace("_", "-"))


class Command(TyperCommand):
    """What the Python clients' checks say of a field is said of the flag that gave it."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InvalidInputError as error:
            from armada_py.spec.fields import FieldError

            given = {flag for each in self.params if ctx.params.get(each.name) not in (None, ()) for flag in each.opts}
            if isinstance(error, FieldError) and error.where and (flag := flag_for(str(error.where[0]))) in given:
                raise InvalidInputError(f"{flag}: {error.cause}") from None
            raise


class Group(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            typed = " ".join([*ctx.command_path.split()[1:], args[0]])
            is_a_listing = typed in getattr(self.commands.get("get"), "commands", ())
            if meant := f"get {typed}" if is_a_listing else _ELSEWHERE.get(typed):
                ctx.fail(f"No such command {args[0]!r}. Did you mean `armada {meant}`?")
        return super().resolve_command(ctx, args)
