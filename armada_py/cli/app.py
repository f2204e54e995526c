"""The tree of commands."""

import os
from enum import StrEnum
from typing import Annotated, Any

import typer

from armada_py import logs
from armada_py.cli import (
    accounts,
    armadactl,
    daemons,
    deploying,
    executors,
    inspecting,
    queues,
    reaching,
    records,
    replaying,
    reports,
    run,
    services,
    steering,
    submit,
    tokens,
    why,
)
from armada_py.cli.mistakes import Command, Group
from armada_py.cli.options import Data, Url


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def _group(help_text: str, **settings: Any) -> typer.Typer:
    return typer.Typer(
        cls=Group,
        help=help_text,
        no_args_is_help=True,
        rich_markup_mode=None,  # Rich takes as long to import as all the rest of `--help`.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        **settings,
    )


def _version(wanted: bool) -> None:
    if wanted:
        armadactl.version()
        raise typer.Exit


def _before_any_command(
    data: Data = None,
    url: Url = None,
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """`--data` and `--url` mean the same before a command as after it."""
    logs.set_level("warning")
    if data:
        os.environ["ARMADA_DATA"] = data
        os.environ.pop("ARMADA_URL", None)
    if url:
        os.environ["ARMADA_URL"] = url


def completion(shell: Shell) -> None:
    """Print a shell's completion script.

    For example: eval "$(armada completion bash)"
    """
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="armada", complete_var="_ARMADA_COMPLETE", shell=shell))


def _build() -> typer.Typer:
    root = _group(
        f"Run batch jobs through a log. To begin: armada run -- echo hello\n\n{armadactl.HELP}",
        callback=_before_any_command,
    )
    root.command("run", cls=run.RunCommand)(run.run)
    commands = (
        daemons.up,
        submit.submit,
        inspecting.jobs,
        inspecting.wait,
        inspecting.watch,
        inspecting.logs,
        why.why,
        why.rerun,
        steering.cancel,
        steering.reprioritize,
        steering.preempt,
        reaching.restart,
        reaching.resize,
        reaching.execute,
        reaching.cp,
        deploying.deploy,
        deploying.capacity,
        accounts.usage,
        inspecting.nodes,
        executors.status,
        tokens.whoami,
        tokens.hash_password,
        replaying.replay,
        replaying.story,
        replaying.simulate,
        daemons.server,
        daemons.scheduler,
        daemons.ingester,
        daemons.executor,
        completion,
        armadactl.version,
        armadactl.docs,
    )
    for command in commands:
        root.command("exec" if command is reaching.execute else None, cls=Command)(command)
    groups: dict[str, tuple[str, dict[str, Any]]] = {
        "get": (
            "Show queues, services, stores, quotas, prices, tokens, a job or a scheduling report.",
            {
                "tokens": tokens.show_all,
                "queues": queues.show_all,
                "queue": queues.show,
                "job": inspecting.job,
                "services": services.show_all,
                "service": services.show,
                "stores": deploying.stores,
                "quota": accounts.show_quotas,
                "quotas": accounts.show_quotas,
                "prices": accounts.prices,
                "scheduling-report": reports.scheduling,
                "queue-report": reports.queue,
                "job-report": reports.job,
            },
        ),
        "create": ("Create queues, or a token.", {"queue": queues.create, "token": tokens.create}),
        "service": (
            "Keep replicas alive, and roll them to new versions.",
            {
                each.__name__: each
                for each in (services.apply, services.scale, services.rollback, services.wait, services.endpoints)
            }
            | {"delete": services.delete},
        ),
        "set": ("Set a quota, or the spot rate.", {"quota": accounts.set_quota, "spot-rate": accounts.set_spot_rate}),
        "check": ("Check a job file against the quotas.", {"quota": accounts.check_quota}),
        "update": ("Change a queue.", {"queue": queues.update}),
        "delete": (
            "Delete a queue or a service, remove an executor, or revoke a token.",
            {"queue": queues.delete, "service": services.delete, "token": tokens.revoke, "executor": executors.delete},
        ),
        "cordon": (
            "Keep queues or an executor from starting jobs.",
            {"queue": queues.cordon, "queues": queues.cordon, "executor": executors.cordon},
        ),
        "uncordon": (
            "Let them start jobs again.",
            {"queue": queues.uncordon, "queues": queues.uncordon, "executor": executors.uncordon},
        ),
        "drain": ("Empty an executor.", {"executor": executors.drain}),
        "log": (
            "Read, export, import or trim the log.",
            {"cat": records.cat, "export": records.export, "import": records.load, "trim": records.trim},
        ),
        "config": (
            "Choose among the servers in ~/.armadactl.yaml.",
            {
                "get-contexts": armadactl.get_contexts,
                "current-context": armadactl.current_context,
                "use-context": armadactl.use_context,
            },
        ),
        "views": ("Look after the query views.", {"rebuild": records.rebuild, "prune": records.prune}),
    }
    for name, (help_text, members) in groups.items():
        group = _group(help_text)
        for member, command in members.items():
            group.command(member, cls=Command)(command)
        for member in ("retry-policy", "retry-policies") if name in ("get", "create", "update", "delete") else ():
            group.command(member, hidden=True, context_settings={"ignore_unknown_options": True})(
                armadactl.retry_policy
            )
        if name == "create":
            group.callback(invoke_without_command=True)(queues.create_from_file)
        root.add_typer(group, name=name, help=help_text)
    return root


app = _build()
