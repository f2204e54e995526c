"""The `armada` command. Its modules parse, call and print, and import what is heavy only once a command runs."""

import os
import sys

from armada_py.errors import ArmadaError

_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's own lines repeat our errors, less clearly.
    from armada_py.cli.app import app
    from armada_py.cli.armadactl import translated

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(translated(sys.argv[1:]), prog_name="armada")
        except SystemExit as leaving:
            if isinstance(leaving.__context__, BrokenPipeError):  # Typer makes it exit 1, which means failure.
                raise leaving.__context__ from None
            raise
        finally:
            sys.stdout.flush()
    except ArmadaError as error:
        _fail(str(error))
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:80]!a} is not valid text")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
        sys.exit(_BROKEN_PIPE)
    except OSError as error:
        _discard_output()
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))


def _fail(message: str) -> None:
    from armada_py.text import printable

    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(1)


def _discard_output() -> None:
    """Or the interpreter would fail again as it flushes on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
