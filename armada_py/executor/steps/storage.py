"""The folders that stand for a node's storage: one for each `jobdw` of a run, and one for each persistent store."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from armada_py.errors import NotFoundError
from armada_py.executor.output import file_name
from armada_py.spec.directives import Staging, Volume, variable_for
from armada_py.text import quoted

_MAKER = ".made-by"
_MARK = "armada-store 1 "


class Storage:
    def __init__(self, roots: Mapping[str, Path]) -> None:
        """A root for each type. Nobody else keeps anything under them."""
        self._roots = roots

    def folders(self, run_id: str, staging: Staging) -> Iterator[tuple[str, Volume, Path]]:
        """All that the job sees, each as JOB or PERSISTENT."""
        for volume in staging.scratch:
            yield "JOB", volume, self._of_run(self._root(volume.type), run_id) / volume.name
        for volume in staging.creates:
            yield "PERSISTENT", volume, self._store(volume.type, volume.name)
        for name in (name for name in staging.uses if name not in staging.made):
            if not (storage_type := next((each for each in self._roots if self._store(each, name).is_dir()), None)):
                raise NotFoundError(f"the folder of store {quoted(name)} is not on this node")
            yield (
                "PERSISTENT",
                Volume(name, storage_type, self._mark_of(storage_type, name)[0]),
                self._store(storage_type, name),
            )

    def variables(self, run_id: str, staging: Staging) -> dict[str, str]:
        variables: dict[str, str] = {}
        for kind, volume, path in self.folders(run_id, staging):
            variables[variable_for(kind, volume.name)] = str(path)
            variables.setdefault(variable_for(kind, volume.type.upper()), str(path))
            listed = variables.get(f"DW_{kind}S")
            variables[f"DW_{kind}S"] = f"{listed},{volume.name}:{path}" if listed else f"{volume.name}:{path}"
        return variables

    def set_up(self, run_id: str, staging: Staging) -> None:
        """The scheduler knows of no store by a name that is being created, so whatever has it here is a leftover."""
        for name in staging.made:
            self._remove_store(name)
        for _, _, path in list(self.folders(run_id, staging)):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for volume in staging.creates:
            self._store(volume.type, volume.name).with_suffix(_MAKER).write_text(f"{_MARK}{volume.size_bytes} {run_id}")

    def tear_down(self, run_id: str, *, abandoned: Collection[str] = (), destroyed: Collection[str] = ()) -> None:
        """A store that the run has `abandoned` stays if a later run has made it again."""
        for root in set(self._roots.values()):
            _remove(self._of_run(root, run_id))
        for name in (*destroyed, *(name for name in abandoned if self._was_made_by(run_id, name))):
            self._remove_store(name)

    def tear_down_all_but(self, run_ids: Collection[str]) -> None:
        for root in set(self._roots.values()):
            for path in set(self._of_run(root, "any").parent.glob("*")) - {
                self._of_run(root, each) for each in run_ids
            }:
                _remove(path)

    def _root(self, storage_type: str) -> Path:
        if storage_type not in self._roots:
            raise NotFoundError(f"this node has no storage of type {storage_type}")
        return self._roots[storage_type]

    def _of_run(self, root: Path, run_id: str) -> Path:
        return root / "jobs" / file_name(run_id)

    def _store(self, storage_type: str, name: str) -> Path:
        return self._root(storage_type) / "stores" / storage_type / name

    def _was_made_by(self, run_id: str, name: str) -> bool:
        return all(self._mark_of(storage_type, name)[1] in ("", run_id) for storage_type in self._roots)

    def _mark_of(self, storage_type: str, name: str) -> tuple[int, str]:
        """The store's capacity, and the run that made it."""
        with contextlib.suppress(OSError, ValueError):
            size, run_id = (
                self._store(storage_type, name).with_suffix(_MAKER).read_text().removeprefix(_MARK).split(" ", 1)
            )
            return int(size), run_id
        return 0, ""

    def _remove_store(self, name: str) -> None:
        for path in (self._store(storage_type, name) for storage_type in self._roots):
            _remove(path)
            with contextlib.suppress(OSError):
                path.with_suffix(_MAKER).unlink()


def _remove(top: Path) -> None:
    """Also what a job has made read-only. Links are never followed."""
    shutil.rmtree(top, ignore_errors=True)
    if top.is_symlink():
        with contextlib.suppress(OSError):
            top.unlink()
    elif top.exists():
        _open_up(top.parent, [top.name])
        for parent, names, _ in os.walk(top):
            _open_up(Path(parent), names)
        shutil.rmtree(top, ignore_errors=True)


def _open_up(parent: Path, names: list[str]) -> None:
    for path in (parent / name for name in names):
        with contextlib.suppress(OSError):
            if not path.is_symlink():
                path.chmod(0o700)
