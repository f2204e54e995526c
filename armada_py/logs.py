"""The program's own log lines: structlog, on standard error."""

import functools
import os
import sys
from typing import Any

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40}
_threshold = _LEVELS["warning"]


def set_level(default: str) -> None:
    """Shows lines from the level in `ARMADA_LOG_LEVEL` up, or else from `default` up."""
    global _threshold
    _threshold = _LEVELS.get(os.environ.get("ARMADA_LOG_LEVEL", "").lower(), _LEVELS[default])


def are_json() -> bool:
    return os.environ.get("ARMADA_LOG_FORMAT", "").lower() == "json"


def debug(event: str, **fields: object) -> None:
    _write("debug", event, fields)


def info(event: str, **fields: object) -> None:
    _write("info", event, fields)


def warning(event: str, **fields: object) -> None:
    _write("warning", event, fields)


def error(event: str, **fields: object) -> None:
    _write("error", event, fields)


def _write(level: str, event: str, fields: dict[str, object]) -> None:
    if _LEVELS[level] < _threshold:
        return
    # Importing structlog takes a tenth of a short run, which usually logs nothing.
    import structlog

    if structlog.is_configured():
        logger = structlog.get_logger("armada_py")
    else:
        logger = structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors=_processors())
    try:
        getattr(logger, level)(event, **fields)
    except OSError:
        return  # A closed terminal or a full disk must not stop the role that had something to say.


@functools.cache
def _processors() -> list[Any]:
    import structlog

    stamps = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    if are_json():
        return [*stamps, structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    # Values are shown by repr, so that users' text cannot drive the terminal.
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
    )
    return [*stamps, console]
