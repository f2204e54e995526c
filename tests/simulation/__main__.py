"""Runs seeds, and prints those that fail: `python -m tests.simulation FIRST [--count N] [--trace]`."""

import argparse
import sys
import traceback

from armada_py.events import ids
from armada_py.supervision import collect_garbage_rarely
from tests.simulation.world import SeedError, simulate


def _show(now_s, process, what, details):
    if (sequence := details.pop("sequence", None)) is not None:
        details["epoch"] = sequence.epoch.counter
        details["events"] = ", ".join(map(_summary, sequence.events))
    print(f"{now_s:8.3f} {process}: {what}", *(f"{key}={value}" for key, value in details.items()))


def _summary(event):
    kind = event.WhichOneof("event")
    body = getattr(event, kind)
    words = [ids.job_id_of(event), *(getattr(body, field, "") for field in ("run_id", "executor_id", "status"))]
    return " ".join([kind, *(str(word) for word in words if word != "")])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds to run")
    parser.add_argument("--trace", action="store_true", help="print every fault, message and log line")
    arguments = parser.parse_args()
    collect_garbage_rarely()
    failed = 0
    for done, seed in enumerate(range(arguments.first, arguments.first + arguments.count), start=1):
        try:
            world = simulate(seed, _show if arguments.trace else None)
            if arguments.count == 1:
                print(f"{len(world.broker.messages)} messages, with the digest {world.digest()}")
        except SeedError as error:
            failed += 1
            traceback.print_exception(error) if arguments.trace else print(error, flush=True)
        if done % 100 == 0 or done == arguments.count:
            print(f"{done} run, {failed} failed", flush=True)
    return bool(failed)


sys.exit(main())
