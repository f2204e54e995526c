"""Copying files: into and out of a job's storage, and through an archive for `armada cp`.

Executors run this file as a program, in the job's own environment, so it imports only the standard library.
"""

import contextlib
import os
import shutil
import stat
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

MAX_ARCHIVE_BYTES = 250 << 20

_HEADER_BYTES = 2048
_PERMISSIONS = 0o777


class CopyError(Exception):
    pass


def stage(source: Path, destination: str, room_bytes: int | None = None) -> None:
    """A folder's content goes into the destination. When this returns, the copy is on disk."""
    if room_bytes is not None and (size_bytes := _size_of(source)) > room_bytes:
        raise CopyError(f"{source} has {size_bytes:,} bytes, and the storage has room for {room_bytes:,}")
    is_folder = stat.S_ISDIR(source.stat().st_mode)
    target = Path(destination) if is_folder else _target(destination, source.name)
    if is_folder and target.resolve().is_relative_to(source.resolve()):
        raise CopyError(f"{source} cannot be copied into itself")
    _make_folder(target.parent)
    _copy(source.resolve(), target)
    _sync(target.parent)


def pack(source: Path, archive: IO[bytes]) -> None:
    """Files and folders, with links to files as those files. Anything else is refused."""
    entries, size_bytes = [], 0
    for path in _walk(source):
        status = path.stat()
        if not (
            stat.S_ISREG(status.st_mode) or (stat.S_ISDIR(status.st_mode) and (path is source or not path.is_symlink()))
        ):
            raise CopyError(f"{path} is neither a file nor a folder of its own")
        entries.append((path, status))
        size_bytes += _HEADER_BYTES + status.st_size * stat.S_ISREG(status.st_mode)
        if size_bytes > MAX_ARCHIVE_BYTES:
            raise CopyError(f"{source} is larger than the limit of {MAX_ARCHIVE_BYTES >> 20}Mi")
    with tarfile.open(fileobj=archive, mode="w|") as tar:
        for path, status in entries:
            member = tarfile.TarInfo(str(path.relative_to(source)))
            member.mode, member.type = status.st_mode & _PERMISSIONS, tarfile.DIRTYPE
            with path.open("rb") if stat.S_ISREG(status.st_mode) else contextlib.nullcontext() as file:
                if file:
                    member.type, member.size = tarfile.REGTYPE, status.st_size
                tar.addfile(member, file)


def unpack(archive: IO[bytes], destination: str, name: str) -> None:
    """As `cp -r` would put something of this name. Nothing in the archive can lead outside that."""
    top = _target(destination, name)
    if not top.parent.is_dir():
        raise CopyError(f"the folder {top.parent} does not exist")
    try:
        with tarfile.open(fileobj=archive, mode="r|") as tar:
            for member in tar:
                inner = PurePosixPath(member.name)
                if inner.is_absolute() or ".." in inner.parts or not (member.isfile() or member.isdir()):
                    raise CopyError(f"the archive holds {member.name!r}, which is no plain file or folder")
                if content := tar.extractfile(member):
                    _write(content, top / inner, member.mode)
                else:
                    (top / inner).mkdir(exist_ok=True)
    except tarfile.TarError as error:
        raise CopyError(f"the archive is damaged: {error}") from None


def described(error: OSError | CopyError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename2 or error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _target(destination: str, name: str) -> Path:
    return Path(destination, name) if destination.endswith("/") or Path(destination).is_dir() else Path(destination)


def _walk(top: Path) -> Iterator[Path]:
    """Parents first. Only `top` itself is followed if it is a link."""
    unvisited = [top]
    while unvisited:
        yield (path := unvisited.pop())
        if path.is_dir() and (path is top or not path.is_symlink()):
            unvisited += sorted(path.iterdir(), reverse=True)


def _size_of(top: Path) -> int:
    sizes = (path.stat() if path is top else path.lstat() for path in _walk(top))
    return sum(each.st_size for each in sizes if stat.S_ISREG(each.st_mode))


def _copy(source: Path, target: Path, above: tuple[Path, ...] = ()) -> None:
    """Copies all that it can, since the source may be gone afterwards, and then raises for the first that it cannot."""
    folders, failures = [], list[Exception]()
    for path in _walk(source):
        copy = target / path.relative_to(source)
        try:
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                _make_folder(copy)
                folders.append(copy)
            elif stat.S_ISLNK(mode):
                _copy_link(path, copy, (*above, source))
            elif stat.S_ISREG(mode):
                with path.open("rb") as content:
                    _write(content, copy, mode)
            else:
                raise CopyError(f"{path} is neither a file, a folder nor a link")
        except (OSError, CopyError) as error:
            failures.append(error)
    for folder in folders:
        _sync(folder)
    if failures:
        raise failures[0]


def _copy_link(link: Path, copy: Path, sources: tuple[Path, ...]) -> None:
    """One that leads into storage which is about to be torn down gives what it leads to."""
    end, text = Path(os.path.realpath(link)), str(link.readlink())
    scratch = (Path(os.path.realpath(path)) for name, path in os.environ.items() if name.startswith("DW_JOB_"))
    if end.is_relative_to(sources[-1]):
        text = os.path.relpath(end, link.parent)
    elif end.exists() and any(map(end.is_relative_to, scratch)):
        if any(each.is_relative_to(end) for each in sources):
            raise CopyError(f"the link {link} leads to a folder that it is in")
        return _copy(end, copy, sources)
    copy.unlink(missing_ok=True)
    return copy.symlink_to(text)


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise CopyError(f"{error.filename} is not a folder") from None


def _write(content: IO[bytes], path: Path, mode: int) -> None:
    """A copy that is cut short leaves what was at `path` as it was."""
    draft = path.with_name(f".armada-{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file, 1 << 20)
            file.flush()
            os.fchmod(file.fileno(), mode & _PERMISSIONS)
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Not every file system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _main(words: list[str]) -> None:
    match words:
        case ["stage", source, destination]:
            stage(Path(source), destination)
        case ["stage", source, destination, storage, capacity_bytes]:
            stage(Path(source), destination, max(int(capacity_bytes) - _size_of(Path(storage)), 0))
        case ["pack", source]:
            pack(Path(source), sys.stdout.buffer)
        case ["unpack", destination, name]:
            unpack(sys.stdin.buffer, destination, name)
        case _:
            raise CopyError("there is no such action")


if __name__ == "__main__":
    import signal

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was stopped"))  # So that no draft is left.
    try:
        _main(sys.argv[1:])
    except (OSError, CopyError) as failure:
        sys.exit(described(failure))
