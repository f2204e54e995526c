"""`concurrent.futures` on a cluster: each call is a job."""

import concurrent.futures
import contextlib
import copy
import functools
import hashlib
import itertools
import os
import site
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, ParamSpec, Self, TypeVar

from armada_py import markup
from armada_py.api import blob_calls
from armada_py.client import home
from armada_py.client.arguments import seconds_of
from armada_py.client.asynchronous import AsyncClient
from armada_py.client.blocking import Client
from armada_py.client.remote import Target
from armada_py.client.submitting import one_job
from armada_py.errors import InvalidInputError
from armada_py.events import ids
from armada_py.functions import packing, pickling
from armada_py.functions.future import JobFuture
from armada_py.functions.tracking import Blob, Call, Tracker
from armada_py.spec.job import JobSpec
from armada_py.spec.names import check_names
from armada_py.spec.values import as_int, as_text, as_text_mapping, wrong_type
from armada_py.state.model import DEFAULT_QUEUE, MAX_INT
from armada_py.text import printable

P = ParamSpec("P")
T = TypeVar("T")

_NOT_FOR_CALLS = ("command", "pod_spec", "array", "items", "max_parallel", "gang", "gang_uniformity", "client_id")
_BYTES_PER_BATCH = 16 << 20

_open: set["_Session"] = set()
os.register_at_fork(after_in_child=_open.clear)


class ClusterExecutor(concurrent.futures.Executor):
    """Runs each call as a job. `options` are `queue`, `job_set`, `python` and the fields of a `JobSpec`.

    Without a client it uses the server that `Client()` would. If none is named or running, it starts a `LocalCluster`.
    """

    def __init__(self, client: Client | AsyncClient | None = None, **options: Any) -> None:
        if not isinstance(client, Client | AsyncClient | None):
            raise wrong_type(client, ("client",), "a Client")
        self._take({"queue": DEFAULT_QUEUE, "job_set": f"functions-{next(ids.new_job_ids())[4:14]}"} | options)
        self._session = _Session(client)

    def options(self, **options: Any) -> Self:
        """The same executor, but its calls have these options, as in `pool.options(cpu=4).submit(fit)`."""
        other = copy.copy(self)
        other._take(self._options | options)
        return other

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Pickles the call as it is now, and returns once its job is durable."""
        return self._submit_all(fn, _name_of(fn), [(args, kwargs)])[0]

    def map(
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[T]:
        """Submits every call at once, `chunksize` to a job. Giving up on the results cancels the rest."""
        seconds, size, name = seconds_of(timeout), as_int(chunksize, ("chunksize",), 1, MAX_INT), _name_of(fn)
        deadline_s = None if seconds is None else time.monotonic() + seconds
        rows = zip(*iterables, strict=False)
        chunks = iter(lambda: list(itertools.islice(rows, size)), [])
        futures = self._submit_all(functools.partial(packing.call_each, fn), name, (((each,), {}) for each in chunks))
        return _results(deque(futures), deadline_s)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls. `cancel_futures` cancels those that are not running, and Ctrl-C all of them."""
        self._session.shut(wait=wait, cancel=(lambda future: not future.running()) if cancel_futures else None)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        self._session.shut(wait=True, cancel=(lambda _: True) if kind and issubclass(kind, KeyboardInterrupt) else None)
        return False

    def __repr__(self) -> str:
        counts = "".join(f", {count:,} {word}" for word, count in self._counts().items())
        return f"<ClusterExecutor {printable(self._queue)}/{printable(self._job_set)}{counts}>"

    def _repr_html_(self) -> str:
        state = "shut down" if self._session.is_shut else ""
        return markup.card("ClusterExecutor", state, {**self._options, **self._counts()})

    def _counts(self) -> Counter[str]:
        tracker = self._session.tracker
        return Counter(future._word() for future in tracker.futures.copy().values()) + tracker.ended.copy()

    def _take(self, options: dict[str, Any]) -> None:
        if field := next((name for name in _NOT_FOR_CALLS if name in options), None):
            raise InvalidInputError(f"{field}: a function's job cannot have it")
        self._options, self._fields = options, dict(options)
        self._queue = as_text(self._fields.pop("queue"), ("queue",))
        self._job_set = as_text(self._fields.pop("job_set"), ("job_set",))
        check_names(self._queue, self._job_set)
        python = self._fields.pop("python", None)
        self._command = [as_text(python or sys.executable, ("python",)), "-P", "-m", __package__]
        self._annotations = as_text_mapping(self._fields.pop("annotations", None) or {}, ("annotations",))
        if not python:
            self._annotations[blob_calls.ANY_PYTHON] = "true"
        self._spec("", ())

    def _spec(self, name: str, inputs: Iterable[Blob]) -> JobSpec:
        annotations = self._annotations | {blob_calls.INPUTS: ",".join(blob.name for blob in inputs)}
        return one_job(self._command, {"name": name, **self._fields, "annotations": annotations})

    def _submit_all(
        self, fn: Callable[..., T], name: str, arguments: Iterable[tuple[tuple[Any, ...], Mapping[str, Any]]]
    ) -> list[JobFuture[T]]:
        """All of them, or none: if one cannot be sent, the earlier ones are cancelled."""
        futures: list[JobFuture[T]] = []
        with self._session.submitting():
            function = self._session.function(_pickled(fn, f"the function {name}"), name)
            batch, size = list[Call](), 0
            try:
                for each in arguments:
                    what = f"the arguments of {name}"
                    inputs = (function, _blob(_pickled(each, what), what))
                    batch.append(Call(self._spec(name, inputs), inputs))
                    size += len(inputs[1].data)
                    if len(batch) == blob_calls.NAMES_PER_CALL or size > _BYTES_PER_BATCH:
                        futures += home.wait(self._session.tracker.submit(self._queue, self._job_set, batch))
                        batch, size = [], 0
                if batch:
                    futures += home.wait(self._session.tracker.submit(self._queue, self._job_set, batch))
            except BaseException:
                _cancel(futures)
                raise
        return futures


class _Session:
    """What an executor shares with its copies: the calls, and the client or cluster that it has to close."""

    def __init__(self, client: Client | AsyncClient | None) -> None:
        self._owned = contextlib.ExitStack()
        self.tracker = Tracker(Client._over(client._do) if client else self._owned.enter_context(_any_cluster()))
        self.is_shut = False
        self._submitters = 0
        self._changed = threading.Condition()
        self._last_function = b"", Blob("", b"")
        _open.add(self)
        # As the standard executors do. The last to register goes first, so the cluster and its threads are still there.
        threading._register_atexit(_shut_all)  # type: ignore[attr-defined]

    @contextlib.contextmanager
    def submitting(self) -> Iterator[None]:
        with self._changed:
            if self.is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._submitters += 1
        try:
            yield
        finally:
            with self._changed:
                self._submitters -= 1
                self._changed.notify_all()

    def function(self, pickle: bytes, name: str) -> Blob:
        """One that is submitted again and again, with all that it holds, is stored once."""
        path = _own_folders()
        key, last = hashlib.sha256(repr(path).encode() + pickle).digest(), self._last_function
        if last[0] != key:
            last = self._last_function = key, _blob(pickle, f"the function {name}", path=path)
        return last[1]

    def shut(self, *, wait: bool, cancel: Callable[[JobFuture[Any]], bool] | None = None) -> None:
        with self._changed:
            self.is_shut = True
        if cancel:
            _cancel(filter(cancel, self.tracker.futures.copy().values()))
        if not wait:
            threading.Thread(target=self._close, name="armada-shutdown", daemon=True).start()
            return
        try:
            self._close()
        except KeyboardInterrupt:
            _cancel(self.tracker.futures.copy().values())
            self._close()
            raise

    def _close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._submitters)
        home.wait(self.tracker.drain())
        with self._changed:
            self._owned.close()
            _open.discard(self)


def _any_cluster() -> contextlib.AbstractContextManager[Client]:
    target = Target(None, None, None)
    if target.is_named or target.folder.address():
        return Client()
    from armada_py.embedded import LocalCluster

    return LocalCluster()


def _shut_all() -> None:
    """At the end of a program. If Ctrl-C ended it, nobody is waiting for the results."""
    was_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for session in list(_open):
        session.shut(wait=True, cancel=(lambda _: True) if was_interrupted else None)


def _results(futures: deque[JobFuture[list[T]]], deadline_s: float | None) -> Generator[T]:
    try:
        while futures:
            chunk = futures[0].result(None if deadline_s is None else deadline_s - time.monotonic())
            futures.popleft()
            yield from chunk
    finally:
        _cancel(futures)


def _cancel(futures: Iterable[JobFuture[Any]]) -> None:
    for future in futures:
        future.cancel()


def _name_of(fn: object) -> str:
    if not callable(fn):
        raise InvalidInputError(f"fn: expected a function, found a value of type {type(fn).__name__}")
    while isinstance(fn, functools.partial):
        fn = fn.func
    return printable(str(getattr(fn, "__name__", type(fn).__name__))[:100])


def _pickled(value: object, what: str) -> bytes:
    try:
        return pickling.dump_input(value)
    except Exception as error:
        raise InvalidInputError(f"{what} cannot be pickled: {error}") from error


def _blob(pickle: bytes, what: str, **facts: object) -> Blob:
    data = packing.packed_input(pickle, **facts)
    if len(data) > blob_calls.MAX_BLOB_BYTES:
        raise InvalidInputError(blob_calls.too_large(what, len(data)))
    return Blob(hashlib.sha256(data).hexdigest(), data)


def _own_folders() -> list[str]:
    """Where this program finds its own modules. Those of its interpreter may not suit another."""
    libraries = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())  # noqa: PTH120
    folders = (Path(each).absolute() for each in sys.path if isinstance(each, str))
    return [str(each) for each in folders if not any(map(each.is_relative_to, libraries))]
