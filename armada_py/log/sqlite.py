"""The log in one SQLite file, partitioned like a topic. Any number of processes may append to it and follow it."""

import asyncio
import contextlib
import math
import sqlite3
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from armada_py.errors import InvalidInputError, StorageError, UnavailableError
from armada_py.events.message import Cursor, Message, Position, Record
from armada_py.log.doorbell import Doorbell
from armada_py.log.protocol import (
    BATCH_BYTES,
    BATCH_MESSAGES,
    DEFAULT_PARTITIONS,
    Base,
    check_base,
    check_not_trimmed,
    check_partitions,
    check_records,
)
from armada_py.log.sqlite_file import connect, naming_errors, not_waiting, transaction

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"ARLG")
_SCHEMA = (
    "CREATE TABLE log (id TEXT NOT NULL, partitions INTEGER NOT NULL)",
    # `seq` is the order of commits and serves as the cursor; `ordinal` counts within a partition.
    "CREATE TABLE messages (seq INTEGER PRIMARY KEY, partition INTEGER NOT NULL, ordinal INTEGER NOT NULL,"
    " payload BLOB NOT NULL, UNIQUE (partition, ordinal))",
    # Empty until the log is trimmed.
    "CREATE TABLE base (snapshot BLOB NOT NULL)",
    "CREATE TABLE base_positions (partition INTEGER PRIMARY KEY, ordinal INTEGER NOT NULL, cursor BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
_INSERT = """
    INSERT INTO messages (partition, payload, ordinal) VALUES (:partition, :payload, coalesce(
        (SELECT max(ordinal) + 1 FROM messages WHERE partition = :partition),
        (SELECT ordinal FROM base_positions WHERE partition = :partition),
        0))"""
_LASTS = """
    WITH RECURSIVE numbers (number) AS (SELECT 0 UNION ALL SELECT number + 1 FROM numbers WHERE number + 1 < ?)
    SELECT number, (SELECT seq FROM messages WHERE partition = number ORDER BY ordinal DESC LIMIT 1) FROM numbers"""
_FIRST_FROM = "SELECT seq FROM messages WHERE partition = ? AND ordinal >= ? ORDER BY ordinal LIMIT 1"
_SCAN = "SELECT seq, partition, ordinal, payload FROM messages WHERE seq > ? AND seq <= ? ORDER BY seq"
_DELETE_SOME = (
    "DELETE FROM messages WHERE seq IN"
    " (SELECT seq FROM messages WHERE partition = ? AND ordinal < ? ORDER BY ordinal LIMIT 2000)"
)
_ANY_SEQ = (1 << 63) - 1
_UNANNOUNCED_S = 5
"""How late a message can be seen if its writer died between the commit and the doorbell."""
_QUICK_COMMIT_S = 0.002
_SMALL_APPEND_BYTES = 64 << 10

_Append = tuple[Sequence[Record], asyncio.Future[dict[int, Cursor]]]


class SqliteLog:
    """Appends that arrive while a commit is under way share the next one, and so share its fsync."""

    def __init__(self, path: Path, partitions: int | None = None) -> None:
        """Opens the log, or creates it. `partitions`, if given, must match that of a log that exists."""
        check_partitions(partitions)
        self._path = path
        self._closed = False
        with naming_errors(path), contextlib.ExitStack() as on_error:
            self._writer = on_error.enter_context(contextlib.closing(connect(path, durable=True)))
            self.id, self.partitions = self._describe(partitions)
            self._reader = connect(path, durable=True)
            on_error.pop_all()
        self._thread = ThreadPoolExecutor(1, "armada-log")
        self._trimming: Future[None] | None = None
        self._last_commit_s = math.inf
        self._waiting: list[_Append] = []
        self._committer: asyncio.Task[None] | None = None
        self._doorbell = Doorbell(path.with_name(f"{path.name}-followers"))
        self._signals = Doorbell(path.with_name(f"{path.name}-signals"))
        self._followers: set[asyncio.Event] = set()

    async def append(self, records: Sequence[Record]) -> dict[int, Cursor]:
        check_records(records, self.partitions)
        if self._closed:
            raise UnavailableError(f"{self._path} has been closed")
        stored: asyncio.Future[dict[int, Cursor]] = asyncio.get_running_loop().create_future()
        self._waiting.append((records, stored))
        if self._committer is None:
            self._committer = asyncio.create_task(self._commit_waiting())
        return await stored

    async def ends(self) -> dict[int, Cursor]:
        with naming_errors(self._path):
            return self._ends(self._reader)

    async def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        scan = _Scan(self._reader, self._path, after)
        last_seq = scan.end_seq
        while batch := scan.next_batch(last_seq):
            yield batch
            await asyncio.sleep(0)

    async def follow(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        grown = asyncio.Event()
        with naming_errors(self._path):
            self._doorbell.listen(lambda _: self._wake_followers())
        self._followers.add(grown)
        backstop = asyncio.create_task(_set_now_and_then(grown))
        try:
            scan = _Scan(self._reader, self._path, after)
            while True:
                grown.clear()
                if batch := scan.next_batch(_ANY_SEQ):
                    yield batch
                await (grown.wait() if scan.at_end else asyncio.sleep(0))
        finally:
            backstop.cancel()
            self._followers.discard(grown)

    async def base(self) -> Base | None:
        with naming_errors(self._path):
            self._reader.execute("BEGIN")
            try:
                row = self._reader.execute("SELECT snapshot FROM base").fetchone()
                return Base(_base_positions(self._reader), row[0]) if row else None
            finally:
                self._reader.rollback()

    async def trim(self, base: Base) -> None:
        self._trimming = self._thread.submit(self._trim, base)
        await asyncio.wrap_future(self._trimming)

    def broadcast(self, signal: bytes) -> None:
        self._signals.ring_others(signal)

    async def listen(self, hear: Callable[[bytes], None]) -> None:
        with naming_errors(self._path):
            self._signals.listen(hear)

    def checkpoint(self) -> None:
        """Moves every commit from the journal into the file itself. Closing does too, but hides a failure."""
        with naming_errors(self._path):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def close(self) -> None:
        self._closed = True
        if self._committer:
            await asyncio.shield(self._committer)
        self._thread.shutdown()
        self._doorbell.close()
        self._signals.close()
        self._reader.close()
        self._writer.close()

    def _describe(self, partitions: int | None) -> tuple[str, int]:
        if not self._pragma("schema_version"):
            with transaction(self._writer):
                if not self._pragma("schema_version"):  # Another process may have got there first.
                    for statement in _SCHEMA:
                        self._writer.execute(statement)
                    described = (uuid.uuid4().hex, partitions or DEFAULT_PARTITIONS)
                    self._writer.execute("INSERT INTO log VALUES (?, ?)", described)
        if self._pragma("application_id") != _APPLICATION_ID:
            raise StorageError(f"{self._path} is a SQLite file, but not a log")
        if (version := self._pragma("user_version")) != VERSION:
            raise StorageError(f"{self._path} has format version {version}, and this release reads version {VERSION}")
        if (row := self._writer.execute("SELECT id, partitions FROM log").fetchone()) is None:
            raise StorageError(f"{self._path} is damaged: it has lost its id and its number of partitions")
        log_id, stored = row
        if partitions not in (None, stored):
            raise InvalidInputError(f"{self._path} has {stored} partitions, which cannot be changed to {partitions}")
        return log_id, stored

    def _ends(self, connection: sqlite3.Connection) -> dict[int, Cursor]:
        rows = connection.execute(_LASTS, (self.partitions,))
        return {partition: seq.to_bytes(8) if seq else b"" for partition, seq in rows}

    def _pragma(self, name: str) -> int:
        return int(self._writer.execute(f"PRAGMA {name}").fetchone()[0])

    async def _commit_waiting(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                if not (outcomes := self._commit_if_quick(group)):
                    outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, group)
                for (_, stored), outcome in zip(group, outcomes, strict=True):
                    if stored.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        stored.set_exception(outcome)
                    else:
                        stored.set_result(outcome)
                self._wake_followers()  # Second, so that a client has its answer, and works on, during the fold.
        finally:
            self._committer = None

    def _commit_if_quick(self, group: list[_Append]) -> Sequence[dict[int, Cursor] | Exception]:
        """Syncs on the event loop: on a fast disk, handing a small commit to the thread doubles its cost."""
        is_small = sum(len(record.payload) for records, _ in group for record in records) <= _SMALL_APPEND_BYTES
        if not is_small or self._last_commit_s > _QUICK_COMMIT_S or (self._trimming and not self._trimming.done()):
            return ()
        with not_waiting(self._writer):
            outcomes = self._commit(group)
        return () if isinstance(outcomes[0], UnavailableError) else outcomes

    def _commit(self, group: list[_Append]) -> Sequence[dict[int, Cursor] | Exception]:
        began_s = time.monotonic()
        try:
            with naming_errors(self._path), transaction(self._writer):
                cursors = [{record.partition: self._insert(record) for record in records} for records, _ in group]
        except Exception as error:  # Whatever it is, its callers must not wait for ever.
            return [error] * len(group)
        self._last_commit_s = time.monotonic() - began_s
        self._doorbell.ring_others()
        return cursors

    def _insert(self, record: Record) -> Cursor:
        seq = self._writer.execute(_INSERT, {"partition": record.partition, "payload": record.payload}).lastrowid
        assert seq is not None
        return seq.to_bytes(8)

    def _trim(self, base: Base) -> None:
        with naming_errors(self._path), transaction(self._writer):
            check_base(base, _base_positions(self._writer), self._ends(self._writer))
            self._writer.execute("DELETE FROM base")
            self._writer.execute("INSERT INTO base VALUES (?)", (base.snapshot,))
            for partition, first in base.positions.items():
                row = (partition, first.ordinal, first.cursor)
                self._writer.execute("INSERT OR REPLACE INTO base_positions VALUES (?, ?, ?)", row)
        for partition, first in base.positions.items():
            # In short transactions, so that appends go on. The last message stays, as the partition's end.
            while True:
                with naming_errors(self._path), transaction(self._writer):
                    if not self._writer.execute(_DELETE_SOME, (partition, first.ordinal - 1)).rowcount:
                        break

    def _wake_followers(self) -> None:
        for grown in self._followers:
            grown.set()


class _Scan:
    """One reader's walk through the file, in the order of commits."""

    def __init__(self, connection: sqlite3.Connection, path: Path, after: Mapping[int, Position]) -> None:
        self._connection = connection
        self._path = path
        self._next = {partition: position.ordinal for partition, position in after.items()}
        self.at_end = False
        with naming_errors(path):
            check_not_trimmed(after, _base_positions(connection), str(path))
            self.end_seq: int = connection.execute("SELECT coalesce(max(seq), 0) FROM messages").fetchone()[0]
            firsts = [connection.execute(_FIRST_FROM, start).fetchone() for start in self._next.items()]
        self._seq = min([self.end_seq, *(first[0] - 1 for first in firsts if first)])

    def next_batch(self, last_seq: int) -> list[Message]:
        batch: list[Message] = []
        size = 0
        self.at_end = False
        with (
            naming_errors(self._path),
            contextlib.closing(self._connection.execute(_SCAN, (self._seq, last_seq))) as rows,
        ):
            for self._seq, partition, ordinal, payload in rows:
                expected = self._next.get(partition)
                if expected is None or ordinal < expected:
                    continue
                if ordinal > expected:
                    raise StorageError(
                        f"{self._path}: messages {expected} to {ordinal - 1} of partition {partition} are gone,"
                        " and no snapshot covers them"
                    )
                self._next[partition] = ordinal + 1
                batch.append(Message(partition, ordinal, payload, self._seq.to_bytes(8)))
                size += len(payload)
                if size > BATCH_BYTES or len(batch) == BATCH_MESSAGES:
                    return batch
        self.at_end = True
        return batch


def _base_positions(connection: sqlite3.Connection) -> dict[int, Position]:
    return {row[0]: Position(*row[1:]) for row in connection.execute("SELECT * FROM base_positions")}


async def _set_now_and_then(event: asyncio.Event) -> None:
    while True:
        await asyncio.sleep(_UNANNOUNCED_S)
        event.set()
