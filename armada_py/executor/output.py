"""A run's stored output: a version header, then frames of (stream, length, bytes) in order of arrival."""

import contextlib
import os
import re
import struct
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from armada_py.errors import InvalidInputError, StorageError

STDOUT = 1
STDERR = 2
CLOCK = 3
"""Such a frame holds the time at which the frames after it were stored."""
MARK = 4
"""Such a frame says how far a pod's logs had been read. It is uploaded, and never in a file."""
MAX_FRAME_BYTES = 1 << 16

_HEADER = b"armada-output 1\n"
_FRAME = struct.Struct(">BI")
_TIME = struct.Struct(">q")
_CLOCK_STEP_NS = 1_000_000
_MAX_TAIL_BYTES = 1 << 16
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")


def file_name(run_id: str) -> str:
    """`run_id` as one harmless path component. Ids can come from a foreign log, so they can be anything."""
    if _PLAIN_NAME.fullmatch(run_id):
        return run_id
    import hashlib  # Loading OpenSSL would slow every start of the keeper.

    return "%" + hashlib.sha256(run_id.encode(errors="surrogatepass")).hexdigest()


def output_path(folder: Path, run_id: str) -> Path:
    return folder / "output" / file_name(run_id)


def clock_frame(at_ns: int) -> tuple[int, bytes]:
    return CLOCK, _TIME.pack(at_ns)


def time_in(data: bytes) -> int:
    """In nanoseconds since 1970."""
    return int(_TIME.unpack(data)[0]) if len(data) == _TIME.size else 0


class OutputWriter:
    """Stores at most `limit_bytes` of a run's output (0: all of it): the head as it arrives, the tail at the end."""

    def __init__(self, folder: Path, run_id: str, limit_bytes: int, clock_ns: Callable[[], int] = int) -> None:
        self.received_bytes = 0
        self._clock_ns = clock_ns
        self._stamped_ns = 0
        self._folder = folder
        self._run_id = run_id
        self._file_bytes = 0
        self._head_bytes = 0
        self._tail: deque[tuple[int, bytearray]] = deque()
        self._tail_bytes = 0
        self._max_tail_bytes = min(limit_bytes // 4, _MAX_TAIL_BYTES) if limit_bytes > 0 else _MAX_TAIL_BYTES
        self._max_head_bytes = limit_bytes - self._max_tail_bytes if limit_bytes > 0 else 1 << 63

    def write(self, stream: int, data: bytes) -> bool:
        """Takes what a job wrote, and says whether the file grew."""
        self.received_bytes += len(data)
        head = data[: self._max_head_bytes - self._head_bytes]
        if head and not self._append([(stream, head)]):
            # The head ends where the disk filled up, so that there is one gap and the notice accounts for it.
            self._max_head_bytes = self._head_bytes
            head = b""
        self._head_bytes += len(head)
        if len(head) < len(data):
            self._keep_in_tail(stream, data[len(head) :])
        return bool(head)

    def finish(self) -> bool:
        """Stores the tail, after a notice if anything was dropped, and says whether the file grew."""
        frames = [(stream, bytes(data)) for stream, data in self._tail]
        if dropped_bytes := self.received_bytes - self._head_bytes - self._tail_bytes:
            frames.insert(0, (STDERR, f"\n[armada: {dropped_bytes} bytes of output were dropped here]\n".encode()))
        return bool(frames) and self._append(frames)

    def _keep_in_tail(self, stream: int, data: bytes) -> None:
        if not self._tail or self._tail[-1][0] != stream:
            self._tail.append((stream, bytearray()))
        self._tail[-1][1].extend(data)
        self._tail_bytes += len(data)
        while self._tail_bytes > self._max_tail_bytes:
            oldest = self._tail[0][1]
            cut_bytes = min(len(oldest), self._tail_bytes - self._max_tail_bytes)
            del oldest[:cut_bytes]
            self._tail_bytes -= cut_bytes
            if not oldest:
                self._tail.popleft()

    def _append(self, frames: Iterable[tuple[int, bytes]]) -> bool:
        now_ns = self._clock_ns()
        stamp = [clock_frame(now_ns)] if now_ns >= self._stamped_ns + _CLOCK_STEP_NS else []
        encoded = (b"" if self._file_bytes else _HEADER) + _encode([*stamp, *frames])
        path = output_path(self._folder, self._run_id)
        try:
            if not self._file_bytes:
                path.parent.mkdir(mode=0o700, exist_ok=True)
            _write_at(path, self._file_bytes, encoded)
        except OSError:
            with contextlib.suppress(OSError):
                os.truncate(path, self._file_bytes)
            return False
        self._file_bytes += len(encoded)
        self._stamped_ns = now_ns if stamp else self._stamped_ns
        return True


def _encode(frames: Iterable[tuple[int, bytes]]) -> bytes:
    parts = []
    for stream, data in frames:
        for start in range(0, len(data), MAX_FRAME_BYTES):
            piece = data[start : start + MAX_FRAME_BYTES]
            parts += [_FRAME.pack(stream, len(piece)), piece]
    return b"".join(parts)


def _write_at(path: Path, offset: int, data: bytes) -> None:
    # Opened for each write, so that a run costs the keeper no descriptor beyond its pipes.
    fd = os.open(path, os.O_WRONLY | (0 if offset else os.O_CREAT | os.O_TRUNC), 0o600)
    try:
        written = 0
        while written < len(data):
            written += os.pwrite(fd, data[written:], offset + written)
    finally:
        os.close(fd)


def read_output(
    folder: Path, run_id: str, offset: int, max_bytes: int = 1 << 20
) -> tuple[list[tuple[int, bytes]], int]:
    """The whole frames from `offset` on (0 is the start), and the offset to go on from.

    They hold at most `max_bytes`, except that a first frame is returned whatever its size.
    """
    if not 0 <= offset < 1 << 62:
        raise InvalidInputError(f"{offset} is not an offset into a run's output")
    path = output_path(folder, run_id)
    start = max(offset, len(_HEADER))
    try:
        with path.open("rb") as file:
            header = file.read(len(_HEADER))
            length = min(os.fstat(file.fileno()).st_size - start, max(max_bytes, MAX_FRAME_BYTES) + _FRAME.size)
            data = os.pread(file.fileno(), length, start) if length > 0 else b""
    except FileNotFoundError:
        return [], 0
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error
    if not _HEADER.startswith(header.rstrip(b"\0")):
        raise StorageError(f"{path} is not output in a format that this release knows; a newer one may have written it")
    frames, used_bytes = _decode(data, max_bytes)
    # A power cut can leave zeros where the last frames were to go: that is a torn tail, not damage.
    if not frames and len(data) >= _FRAME.size and data[0] and not _is_frame(*_FRAME.unpack_from(data)):
        raise StorageError(f"{path} is damaged: no frame starts at offset {start}")
    return frames, start + used_bytes if frames else offset


def _decode(data: bytes, max_bytes: int) -> tuple[list[tuple[int, bytes]], int]:
    frames: list[tuple[int, bytes]] = []
    position = 0
    while position + _FRAME.size <= len(data):
        stream, length = _FRAME.unpack_from(data, position)
        end = position + _FRAME.size + length
        if not _is_frame(stream, length) or end > len(data) or (frames and end > max_bytes):
            break
        frames.append((stream, data[end - length : end]))
        position = end
    return frames, position


def _is_frame(stream: int, length: int) -> bool:
    return stream in (STDOUT, STDERR, CLOCK) and length <= MAX_FRAME_BYTES
