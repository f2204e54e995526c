"""Results that the executor has not yet made durable, handed from one keeper to the next."""

from pathlib import Path

import msgspec

from armada_py.errors import StorageError
from armada_py.executor.keeper import files
from armada_py.executor.keeper.messages import Ended

_MAGIC = b"armada-results "
_HEADER = _MAGIC + b"1"


class Result(msgspec.Struct, frozen=True):
    ended: Ended
    gpus: list[str]


def load_results(folder: Path) -> dict[str, Result]:
    path = folder / files.RESULTS
    try:
        header, _, body = path.read_bytes().partition(b"\n")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error
    if header.startswith(_MAGIC) and header != _HEADER and body:
        raise StorageError(f"{path} holds results of runs from another release; start that release to report them")
    try:
        return {result.ended.run_id: result for result in msgspec.msgpack.decode(body, type=list[Result])}
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        # A power cut can tear the file. Its runs then count as lost, like those that were running at the time.
        files.complain(f"{path} is damaged, and is passed over: {error}")
        return {}


def save_results(folder: Path, results: dict[str, Result]) -> None:
    path = folder / files.RESULTS
    try:
        if results:
            files.replace(path, _HEADER + b"\n" + msgspec.msgpack.encode(list(results.values())))
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        files.complain(f"the results of {len(results)} runs are lost: cannot write {path}: {error.strerror}")
