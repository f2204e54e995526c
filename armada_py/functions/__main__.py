"""A function's job: `python -m armada_py.functions RESULT FUNCTION ARGUMENTS`, each the path of a file."""

import os
import sys
from typing import Any

from armada_py.errors import ArmadaError
from armada_py.functions import packing, pickling

_MAX_TRACEBACK_CHARACTERS = 20_000


def main(result_path: str, function_path: str, arguments_path: str) -> int:
    del sys.argv[1:]
    pid = os.getpid()
    try:
        function = _load(function_path)
        args, kwargs = _load(arguments_path)
        outcome, code = packing.packed(_pickled_result(packing.call(function, args, kwargs))), 0
    except BaseException as error:
        if os.getpid() != pid:  # A process that the function has forked is exiting.
            raise
        outcome, code = _failure(error), 1
    if os.getpid() == pid:
        with open(result_path, "wb") as file:  # noqa: PTH123 - pathlib is slow to import
            file.write(outcome)
    return code


def _load(path: str) -> Any:
    with open(path, "rb") as file:  # noqa: PTH123
        facts = packing.facts_in(file)
        if facts["python"] != packing.PYTHON:
            raise ArmadaError(
                f"the call was made in {facts['python']}, and {sys.executable} is {packing.PYTHON}."
                " Name an interpreter of the same version with `python=`"
            )
        sys.path[:0] = facts.get("path", ())
        return pickling.load_input(file)


def _pickled_result(value: object) -> bytes:
    try:
        return pickling.dump_outcome(value)
    except Exception as error:
        error.add_note("The function returned, but its result cannot be pickled.")
        raise


def _failure(error: BaseException) -> bytes:
    """With the traceback as text too, for a submitter who cannot unpickle the error."""
    import traceback

    from tblib import pickling_support

    while error.__traceback__ and error.__traceback__.tb_frame.f_globals.get("__package__") == __package__:
        error.__traceback__ = error.__traceback__.tb_next
    text = "".join(traceback.format_exception(error))
    print(text, end="", file=sys.stderr)
    try:
        pickling_support.install(error)
        pickled = pickling.dump_outcome(error)
    except Exception:
        pickled = b""
    return packing.packed(pickled, traceback=text[-_MAX_TRACEBACK_CHARACTERS:])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("error: this job calls a Python function, and its executor has not given it one")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # So that `print` shows as it happens.
    sys.exit(main(*sys.argv[1:]))
