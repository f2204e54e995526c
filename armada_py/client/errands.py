"""Running a command in a live job, and copying files into and out of one."""

import asyncio
import contextlib
import io
import os
import secrets
import subprocess
import tempfile
from collections.abc import AsyncGenerator, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from armada_py.api import blob_calls, copying
from armada_py.api.calls import Api
from armada_py.api.errand_calls import Errand, ErrandPage, PutErrandInput, RunErrand
from armada_py.errors import InvalidInputError, UnavailableError
from armada_py.spec import values

PathText = str | os.PathLike[str]
Command = str | Sequence[PathText]


async def pages(
    api: Api, job_id: str, words: Sequence[str], given: IO[bytes] | None = None, *, is_copying: bool = False
) -> AsyncGenerator[ErrandPage]:
    """The last has the exit code. All of `given` is sent before the command starts."""
    errand_id, size_bytes = secrets.token_hex(16), given.seek(0, os.SEEK_END) if given else 0
    if size_bytes > blob_calls.MAX_BLOB_BYTES:
        raise InvalidInputError(f"input: it has more than the limit of {blob_calls.MAX_BLOB_BYTES >> 20}Mi")
    count = blob_calls.last_piece(size_bytes) + 1 if size_bytes else 0
    for number in range(count):
        assert given
        given.seek(number * blob_calls.PIECE_BYTES)
        piece = blob_calls.Piece(number, count - 1, given.read(blob_calls.PIECE_BYTES))
        await api.call(PutErrandInput(job_id, errand_id, piece))
    async with contextlib.aclosing(
        api.stream(RunErrand(job_id, errand_id, Errand(list(words), is_copying, count)))
    ) as all_pages:
        async for page in all_pages:
            yield page
            if page.problem:
                raise InvalidInputError(unfinished(job_id, page))
            if page.exit_code is not None:
                return
    raise UnavailableError("the server has ended the command's output")


def unfinished(job_id: str, page: ErrandPage) -> str:
    return f"the command in job {job_id} did not finish: {page.problem}"


async def execute(api: Api, job_id: str, command: Command, given: bytes | str) -> subprocess.CompletedProcess[bytes]:
    words = values.argv_of(values.as_command(command, ("command",)))
    if not isinstance(given, bytes | str):
        raise values.wrong_type(given, ("input",), "bytes or text")
    stdout, source = io.BytesIO(), io.BytesIO(given.encode() if isinstance(given, str) else given)
    exit_code, stderr = await _gathered(pages(api, job_id, words, source), stdout)
    return subprocess.CompletedProcess(words, exit_code, stdout.getvalue(), stderr)


async def upload(api: Api, job_id: str, source: PathText, destination: PathText) -> None:
    path, there = Path(values.as_text(source, ("source",))), values.as_text(destination, ("destination",))
    with tempfile.TemporaryFile() as archive:
        with _naming_the_cause():
            await asyncio.to_thread(copying.pack, path, archive)
        await _copy(api, job_id, ["unpack", there or ".", _name_of(str(source))], archive, io.BytesIO())


async def download(api: Api, job_id: str, source: PathText, destination: PathText) -> None:
    there, path = values.as_text(source, ("source",)) or ".", values.as_text(destination, ("destination",))
    with tempfile.TemporaryFile() as archive:
        await _copy(api, job_id, ["pack", there], None, archive)
        archive.seek(0)
        with _naming_the_cause():
            await asyncio.to_thread(copying.unpack, archive, path, _name_of(there))


async def _copy(api: Api, job_id: str, words: list[str], given: IO[bytes] | None, taken: IO[bytes]) -> None:
    exit_code, stderr = await _gathered(pages(api, job_id, words, given, is_copying=True), taken)
    if exit_code:
        raise InvalidInputError(f"in job {job_id}: {stderr.decode(errors='replace').strip()[-500:]}")


async def _gathered(all_pages: AsyncGenerator[ErrandPage], stdout: IO[bytes]) -> tuple[int, bytes]:
    stderr, exit_code = io.BytesIO(), 0
    async for page in all_pages:
        for stream, data in page.frames:
            (stdout if stream == 1 else stderr).write(data)
        exit_code = page.exit_code or 0
    return exit_code, stderr.getvalue()


def _name_of(path: str) -> str:
    """As with `cp -r`, a folder that is named as `.` gives only what is in it."""
    name = PurePosixPath(path).name
    return "." if name in ("", "..") or path.endswith("/.") else name


@contextlib.contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except (OSError, copying.CopyError) as error:
        raise InvalidInputError(copying.described(error)) from None
