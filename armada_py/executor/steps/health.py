"""Checking a replica's health, and saying when the verdict changes."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence

from armada_py.events import pb
from armada_py.executor.variables import LOOPBACK

UNCHECKED_AFTER_S = 2
_FIRST_CHECKS_EVERY_S = 0.25
"""A replica that is starting is checked this often at first, so that a rollout does not wait for the interval."""
_STATUS = re.compile(rb"HTTP/[0-9.]+ ([0-9]{3})")

RunCommand = Callable[[Sequence[str], float], Awaitable[str]]


async def verdicts(
    check: pb.HealthCheck | None, ports: Mapping[str, int], run_command: RunCommand, healthy: bool | None
) -> AsyncGenerator[tuple[bool | None, str]]:
    """Each change of health, with its cause. `healthy` is what is known so far."""
    if check is None:
        await asyncio.sleep(0 if healthy else UNCHECKED_AFTER_S)
        yield True, ""
        return
    loop, failures = asyncio.get_running_loop(), 0
    began_at, interval_s = loop.time(), check.interval_ms / 1000
    while True:
        problem = await _probe(check, ports, run_command)
        failures, age_s = failures + 1 if problem else 0, loop.time() - began_at
        if not problem and not healthy:
            yield (healthy := True), ""
        elif problem and (
            failures >= check.threshold if healthy else healthy is None and age_s * 1000 >= check.patience_ms
        ):
            yield (healthy := False), problem
        await asyncio.sleep(
            interval_s if healthy is not None else min(interval_s, max(age_s / 4, _FIRST_CHECKS_EVERY_S))
        )


async def _probe(check: pb.HealthCheck, ports: Mapping[str, int], run_command: RunCommand) -> str:
    timeout_s = check.timeout_ms / 1000
    if check.command:
        return (problem := await run_command(check.command, timeout_s)) and f"its health command {problem}"
    port = ports.get(check.port) or int(check.port)
    what = f"GET {check.http} on port {port}" if check.http else f"port {port}"
    try:
        async with asyncio.timeout(timeout_s):
            return (problem := await _connect(port, check.http)) and f"{what} {problem}"
    except TimeoutError:
        return f"{what} did not answer within {timeout_s:g} s"
    except OSError as error:
        return f"{what}: {os.strerror(error.errno) if error.errno else error}"


async def _connect(port: int, path: str) -> str:
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    with contextlib.closing(writer):
        if not path:
            return ""
        writer.write(f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}:{port}\r\nConnection: close\r\n\r\n".encode())
        answer = b""
        # To the end, within reason, or the server would log a broken connection for every check.
        while len(answer) < 1 << 16 and (more := await reader.read(1 << 16)):
            answer += more
    if not (status := _STATUS.match(answer)):
        return "gave no HTTP answer"
    return "" if 200 <= int(status[1]) < 400 else f"answered {int(status[1])}"
