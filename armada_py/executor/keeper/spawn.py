"""Starts one command's first process, or says in plain words why it cannot."""

import contextlib
import errno
import os
import resource
import signal
import subprocess
from pathlib import Path

from armada_py.executor.keeper.messages import Command
from armada_py.text import quoted

_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
# Never given to pipes: without descriptors the keeper could not read the process table, or store output.
_RESERVED_FDS = 16
# The second is the most that macOS grants where the hard limit is "unlimited".
_WANTED_FDS = (1 << 20, 10240)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class SpawnError(Exception):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Spawner:
    """Raises this process's limit on open files, and starts jobs under the original one."""

    def __init__(self) -> None:
        self._job_fds, self._hard_fds = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._own_fds = self._job_fds
        for wanted in _WANTED_FDS:
            if self._hard_fds != resource.RLIM_INFINITY:
                wanted = min(wanted, self._hard_fds)
            with contextlib.suppress(ValueError, OSError):
                self._limit_fds(max(wanted, self._own_fds))
                self._own_fds = max(wanted, self._own_fds)

    def spawn(self, command: Command, workdir: str) -> tuple[int, int, int]:
        """The pid, which leads a new session, and the read ends of its standard output and standard error."""
        if not command.argv or not command.argv[0]:
            raise SpawnError("the command is empty", _NOT_FOUND)
        fds: list[int] = []
        try:
            fds += os.pipe()
            fds += os.pipe()
            if fds[-1] >= self._own_fds - _RESERVED_FDS:
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            pid = self._spawn_under_job_limit(command, workdir, fds[1], fds[3])
            return pid, fds.pop(0), fds.pop(1)
        except OSError as error:
            raise _explain(error, command, workdir) from error
        except ValueError as error:
            raise SpawnError(f"program {quoted(command.argv[0])} could not be started: {error}") from error
        finally:
            for fd in fds:
                os.close(fd)

    def _spawn_under_job_limit(self, command: Command, workdir: str, stdout: int, stderr: int) -> int:
        if self._job_fds != self._own_fds:
            self._limit_fds(self._job_fds)
            try:
                return _spawn(command, workdir, stdout, stderr)
            except OSError as error:
                # We hold more than the original limit allows. Better a job with a high limit than no job.
                if error.errno != errno.EMFILE:
                    raise
            finally:
                self._limit_fds(self._own_fds)
        return _spawn(command, workdir, stdout, stderr)

    def _limit_fds(self, count: int) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, self._hard_fds))


def _spawn(command: Command, workdir: str, stdout: int, stderr: int) -> int:
    """Standard input is our own /dev/null, and all our other descriptors close on exec."""
    env = command.env | {"PWD": workdir}
    # Portable builds of Python lack its setsid. After any other failure, `subprocess` tells better what is wrong.
    with contextlib.suppress(NotImplementedError, OSError, ValueError):
        return _posix_spawn(command.argv, env, workdir, stdout, stderr)
    process = subprocess.Popen(
        command.argv, env=env, cwd=workdir, stdout=stdout, stderr=stderr, close_fds=False, start_new_session=True
    )
    process.returncode = 0  # Or `subprocess` would reap the process, and take its exit code from us.
    return process.pid


def _posix_spawn(argv: list[str], env: dict[str, str], workdir: str, stdout: int, stderr: int) -> int:
    """At half the cost of `subprocess`. It cannot change folder, so we do: the keeper has no other thread."""
    os.chdir(workdir)
    try:
        places = () if "/" in argv[0] else env.get("PATH", os.defpath).split(os.pathsep)
        paths = (f"{place or '.'}/{argv[0]}" for place in places)
        path = next((each for each in paths if os.access(each, os.X_OK)), "") if places else argv[0]
        pipes = (os.POSIX_SPAWN_DUP2, stdout, 1), (os.POSIX_SPAWN_DUP2, stderr, 2)
        return os.posix_spawn(path, argv, env, file_actions=pipes, setsid=True, setsigdef=_IGNORED_BY_PYTHON)
    finally:
        os.chdir("/")


def _explain(error: OSError, command: Command, workdir: str) -> SpawnError:
    program = f"program {quoted(command.argv[0], 200)}"
    if error.filename == workdir and not (os.access(workdir, os.X_OK) and Path(workdir).is_dir()):
        problem = "does not exist" if error.errno == errno.ENOENT else f"cannot be entered: {error.strerror}"
        return SpawnError(f"working folder {quoted(workdir, 200)} {problem}")
    if error.errno == errno.ENOEXEC:
        return SpawnError(
            f"{program} is neither a binary for this machine nor a script with a #! line", _NOT_EXECUTABLE
        )
    if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
        return SpawnError(f"{program} could not be started: {error.strerror}")
    is_path = "/" in command.argv[0]
    places = [""] if is_path else os.get_exec_path(command.env)
    if not any(os.access(Path(workdir, place, command.argv[0]), os.F_OK) for place in places):
        return SpawnError(f"{program} {'does not exist' if is_path else 'was not found on PATH'}", _NOT_FOUND)
    if error.errno == errno.EACCES:
        return SpawnError(f"{program} is not executable", _NOT_EXECUTABLE)
    return SpawnError(f"{program} needs an interpreter that does not exist", _NOT_EXECUTABLE)
