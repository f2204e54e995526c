"""Starts the named services, runs a command with their URLs in its environment, and removes them."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.rigs.airflow import Airflow
from tests.rigs.kubernetes import Kubernetes
from tests.rigs.postgres import Postgres
from tests.rigs.pulsar import Broker
from tests.rigs.service import RigError

_SERVICES = {
    "pulsar": lambda folder, options: Broker(folder, full_jit=options.full_jit),
    "postgres": lambda folder, options: Postgres(folder),
    "kubernetes": lambda folder, options: Kubernetes(folder),
    "airflow": lambda folder, options: Airflow(),
}
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_S = 15


def main(arguments):
    options, command = _parse(arguments)
    _on_ending_signals(_leave)
    with contextlib.ExitStack() as cleanup:
        try:
            return _run(command, _start(options, cleanup))
        except RigError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        finally:
            _on_ending_signals(signal.SIG_IGN)


def _parse(arguments):
    usage = "%(prog)s [--full-jit] SERVICE… -- CMD…"
    parser = argparse.ArgumentParser("python -m tests.rigs", usage, description=__doc__)
    parser.add_argument("services", nargs="+", choices=_SERVICES)
    parser.add_argument("--full-jit", action="store_true", help="a broker that starts later and runs faster")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, command = parser.parse_args(arguments[:split]), arguments[split + 1 :]
    if not command:
        parser.error("give a command after --")
    return options, command


def _start(options, cleanup):
    began = time.monotonic()
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="armada-rigs-")))
    services = []
    for name in dict.fromkeys(options.services):
        services.append(service := _SERVICES[name](folder / name, options))
        cleanup.callback(service.discard)
        service.launch()
    variables = {}
    for service in services:
        service.wait_until_ready()
        variables |= service.variables
    versions = ", ".join(f"{service.name} {service.version}" for service in services)
    print(f"{versions}: ready in {time.monotonic() - began:.1f} s", file=sys.stderr)
    return variables


def _run(command, variables):
    try:
        process = subprocess.Popen(command, env=os.environ | variables)
    except OSError as error:
        print(f"error: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    try:
        code = process.wait()
    except SystemExit as leaving:
        _end(process, leaving.code - 128)
        raise
    return code if code >= 0 else 128 - code


def _end(process, number):
    if number == signal.SIGINT:
        # A terminal has sent it to the command too, and a second one would cut its clean-up short.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
    process.send_signal(number)
    try:
        process.wait(_GRACE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _leave(number, _frame):
    _on_ending_signals(signal.SIG_IGN)
    sys.exit(128 + number)


def _on_ending_signals(handler):
    for number in _ENDING_SIGNALS:
        signal.signal(number, handler)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
