"""The executor's end of the keeper."""

import asyncio
import contextlib
import socket
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

import msgspec

from armada_py.errors import StorageError, UnavailableError
from armada_py.executor.keeper import files
from armada_py.executor.keeper.launch import dial
from armada_py.executor.keeper.messages import (
    PROTOCOL_VERSION,
    Forget,
    Held,
    Refusal,
    Renew,
    Report,
    Request,
    Restart,
    Start,
    Stop,
    Welcome,
    frame,
    take_frames,
)

__all__ = ["Held", "Keeper"]

_CONNECT_TIMEOUT_S = 30.0
_CLOSE_TIMEOUT_S = 10.0
_RETRY_S = 0.01
_READ_BYTES = 1 << 16

_decode_report = msgspec.msgpack.Decoder(Report).decode


class Keeper:
    """A connection to a folder's keeper. Requests never block, and are dropped once it is lost or closed."""

    held: dict[str, Held]
    """The runs that the keeper had when we attached: running, or ended and not forgotten."""
    pid: int
    has_lanes: bool
    can_restart: bool

    def __init__(self, folder: Path, on_report: Callable[[Report], None], on_lost: Callable[[], None]) -> None:
        self._folder = folder.absolute()
        self._on_report = on_report
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        self._reaper: threading.Thread | None = None
        self._received = bytearray()
        self._frames: deque[bytearray] = deque()
        self._unsent = bytearray()
        self._open = True

    @classmethod
    async def connect(cls, folder: Path, on_report: Callable[[Report], None], on_lost: Callable[[], None]) -> Self:
        """Attaches to the keeper of `folder`, or starts one.

        The reports of held runs come again, once the task that awaits this has yielded to the loop.
        """
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                while not await (keeper := cls(folder, on_report, on_lost))._attach():  # noqa: ASYNC110
                    await asyncio.sleep(_RETRY_S)
        except TimeoutError:
            raise UnavailableError(f"the keeper of {folder} does not answer. Is another executor using it?") from None
        except OSError as error:
            raise StorageError(f"cannot start a keeper in {folder}: {error}") from error
        keeper._loop.add_reader(keeper._socket, keeper._receive)
        keeper._loop.call_soon(keeper._deliver)
        return keeper

    def start(self, start: Start) -> None:
        self._send(start)

    def stop(self, run_id: str) -> None:
        """TERM, the run's grace, then KILL."""
        self._send(Stop(run_id))

    def restart(self, run_id: str) -> None:
        self._send(Restart(run_id))

    def forget(self, run_id: str) -> None:
        """Lets go of a result, which until now is delivered again to each executor that attaches."""
        self._send(Forget(run_id))

    def renew(self, deadline: float) -> None:
        """Sets the `time.monotonic()` by which every run that does not outlive its lease is dead."""
        self._send(Renew(deadline))

    async def close(self) -> None:
        """Detaches. Runs go on; if there are none, the keeper has exited by the time this returns."""
        if not self._open:
            return
        self._stop_watching()
        with self._socket, contextlib.suppress(OSError):
            async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                await self._loop.sock_sendall(self._socket, self._unsent)
                self._socket.shutdown(socket.SHUT_WR)
                while await self._loop.sock_recv(self._socket, _READ_BYTES):
                    pass  # The keeper holds these results for the next executor.
        if self._reaper and not (self._folder / files.SOCKET).exists():
            await asyncio.to_thread(self._reaper.join, _CLOSE_TIMEOUT_S)

    async def _attach(self) -> bool:
        """False if the keeper that we found was just exiting."""
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._socket.close)
            try:
                self._reaper = dial(self._folder, self._socket)
                welcome = await self._read_welcome()
            except ConnectionError:
                if self._reaper:
                    raise UnavailableError(f"the keeper did not start; see {self._folder / files.ERRORS}") from None
                return False
            on_failure.pop_all()
        self.held, self.pid, self.has_lanes = welcome.held, welcome.pid, welcome.has_lanes
        self.can_restart = welcome.can_restart
        return True

    async def _read_welcome(self) -> Welcome:
        version = msgspec.msgpack.decode(await self._read_frame())
        if version != PROTOCOL_VERSION:
            raise UnavailableError(
                f"jobs in {self._folder} are still running under another release (its keeper speaks protocol "
                f"{version}, and this release speaks {PROTOCOL_VERSION}). Let them finish, or start that release."
            )
        answer: Welcome | Refusal = msgspec.msgpack.decode(await self._read_frame(), type=Welcome | Refusal)
        if isinstance(answer, Refusal):
            raise StorageError(answer.message)
        return answer

    async def _read_frame(self) -> bytearray:
        while not self._frames:
            self._take_in(await self._loop.sock_recv(self._socket, _READ_BYTES))
        return self._frames.popleft()

    def _take_in(self, data: bytes) -> None:
        if not data:
            raise ConnectionResetError
        self._received += data
        self._frames += take_frames(self._received)

    def _receive(self) -> None:
        try:
            self._take_in(self._socket.recv(_READ_BYTES))
        except BlockingIOError:
            return
        except OSError:
            self._deliver()
            self._stop_watching()
            self._socket.close()
            self._on_lost()
        else:
            self._deliver()

    def _deliver(self) -> None:
        while self._frames and self._open:
            try:
                self._on_report(_decode_report(self._frames.popleft()))
            except Exception as error:
                # One failure must not hold back the results of other runs.
                self._loop.call_exception_handler({"message": "a keeper's report was not handled", "exception": error})

    def _send(self, request: Request) -> None:
        if self._open:
            encoded = frame(request)
            if not self._unsent:
                self._loop.call_soon(self._flush)
            self._unsent += encoded
            if isinstance(request, Start) and not request.follows:  # Its room is idle.
                self._flush()

    def _flush(self, is_waiting: bool = False) -> None:
        if not self._open:
            return
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The keeper has died. The reader says so, after its last reports.
        if self._unsent and not is_waiting:
            self._loop.add_writer(self._socket, self._flush, True)
        elif is_waiting and not self._unsent:
            self._loop.remove_writer(self._socket)

    def _stop_watching(self) -> None:
        self._open = False
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
