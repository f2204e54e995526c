"""Running every recorded round again from its recorded inputs, and comparing what comes out with the log."""

import heapq
import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from armada_py.events import EventSequence, pb
from armada_py.events.message import Message
from armada_py.policy.index import Index
from armada_py.policy.rounds import POLICY_VERSION, decide, facts_of
from armada_py.replay.invariants import Invariants, Pending
from armada_py.replay.readable import readable_event
from armada_py.replay.redaction import remove_free_text
from armada_py.replay.tape import Player, Tape, sequence_in
from armada_py.state.fold import Folded, fold
from armada_py.text import counted

_DECISIONS = ("jobRunLeased", "jobReserved", "jobValidated")
"""Only a scheduler writes these."""

_Key = tuple[int, str, int]
"""An epoch, and a round's number in it."""


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """Where a log is not what the scheduler should have written."""

    position: str
    """Of the message, as PARTITION/ORDINAL."""
    message: str
    recorded: dict[str, Any] | None = None
    expected: dict[str, Any] | None = None
    """Where a round comes out differently, the first event that differs on each side, or None if that has no more."""


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    ok: bool
    findings: list[Finding]
    """All are about the first round or message that is wrong. Nothing after it is checked."""
    rounds: int
    """How many were run again."""
    leases: int
    """How many were held to the invariants."""
    notes: list[str]
    """What could not be checked, and why."""


class _Part(NamedTuple):
    key: _Key
    partition: int
    ordinal: int
    sequence: EventSequence

    @property
    def position(self) -> str:
        return f"{self.partition}/{self.ordinal}"


def verify(tape: Tape, ends: Sequence[int] | None = None) -> Verification:
    return _Verifier(tape, tape.ends if ends is None else ends).run()


class _Verifier:
    def __init__(self, tape: Tape, ends: Sequence[int]) -> None:
        self._tape = tape
        self._ends = ends
        self._state = tape.first_state()
        self._index = Index(self._state)
        self._invariants = Invariants(self._state)
        self._player = Player(tape)
        self._findings: list[Finding] = []
        self._tally: Counter[str] = Counter()
        self._decided: set[tuple[int, int]] = set()
        """The messages of rounds that have been checked, until they are folded."""
        self._last: tuple[_Part, bool] | None = None
        """A part of the last round, and whether all of its parts were there."""
        self._has_rounds = False
        self._past_the_end: tuple[int, str] | None = None
        """The epoch of the last round that had read more than there is."""

    def run(self) -> Verification:
        parts = heapq.merge(*map(self._parts_in, range(self._tape.partitions)), key=lambda part: part.key)
        for _, of_round in itertools.groupby(parts, key=lambda part: part.key):
            self._check_round(list(of_round))
            if self._findings:
                break
        else:
            self._fold_until(self._ends)
        return Verification(
            ok=not self._findings,
            findings=self._findings,
            rounds=self._tally["run again"],
            leases=self._invariants.leases,
            notes=list(self._notes()),
        )

    def _parts_in(self, partition: int) -> Iterator[_Part]:
        """A message that comes after those of a later round is left out: it is a repeat, or was fenced off."""
        latest: _Key = (0, "", 0)
        for message in self._tape.messages(partition):
            sequence = sequence_in(message)
            if message.ordinal >= self._ends[partition]:
                return
            key = (sequence.epoch.counter, sequence.epoch.leader, sequence.round.number)
            if sequence.HasField("round") and key >= latest:
                latest = key
                yield _Part(key, partition, message.ordinal, sequence)

    def _check_round(self, parts: list[_Part]) -> None:
        first, record = parts[0], parts[0].sequence.round
        self._decided.update((part.partition, part.ordinal) for part in parts)
        if len(record.positions) != self._tape.partitions or len(record.settled) != self._tape.partitions:
            return self._find(first, f"{_name(first)} was decided on a log with {len(record.positions)} partitions")
        if any(at < start for at, start in zip(record.positions, self._tape.starts, strict=True)) and not self._last:
            return self._tally.update(["before the start"])
        if any(at > end for at, end in zip(record.positions, self._ends, strict=True)):
            self._past_the_end = first.key[:2]
            return self._tally.update(["past the end"])
        folded = (each.ordinal for each in self._state.partitions)
        if self._past_the_end == first.key[:2] or any(map(operator.lt, record.positions, folded)):
            return self._find(first, f"{_name(first)} claims to have read less of the log than the round before it")
        if early := next((part for part in parts if part.ordinal < record.positions[part.partition]), None):
            return self._find(early, f"{_name(first)} claims to have read its own decisions. Is a message missing?")
        self._fold_until(record.positions)
        self._check_succession(first, len({part.sequence.round.part for part in parts}) >= record.parts)
        if not self._findings:
            self._check_decisions(parts)
        return None

    def _check_succession(self, first: _Part, is_whole: bool) -> None:
        """A crash can cut a leader's last round short. One that went on had read every part back."""
        if self._last and self._last[0].key[:2] == first.key[:2]:
            last, was_whole = self._last
            if not was_whole:
                self._find(last, f"a message of {_name(last)} is missing, although its scheduler went on")
            elif first.key[2] != last.key[2] + 1:
                self._find(first, f"{_name(first)} follows round {last.key[2]}: those between are missing")
        self._last, self._has_rounds = (first, is_whole), True

    def _check_decisions(self, parts: list[_Part]) -> None:
        record = parts[0].sequence.round
        if 1 <= record.policy_version <= POLICY_VERSION:
            self._tally["run again"] += 1
            expected = decide(self._index, facts_of(record)).sequences
            self._findings += itertools.islice(filter(None, (_compare(part, expected) for part in parts)), 1)
        else:
            self._tally["of another policy"] += 1
        pending = Pending()
        for part in {part.sequence.round.part: part for part in reversed(parts)}.values():
            for breach in itertools.islice(self._invariants.breaches(part.partition, part.sequence, pending), 1):
                return self._find(part, breach)
        return None

    def _fold_until(self, positions: Sequence[int]) -> None:
        batch = []
        for _, _, message in self._player.until(positions):
            if self._findings:
                return
            batch.append(self._fold(message))
            if len(batch) >= 1000:
                self._index.update(batch)
                batch = []
        self._index.update(batch)

    def _fold(self, message: Message) -> Folded:
        place = (message.partition, message.ordinal)
        if place in self._decided:
            self._decided.remove(place)
            self._invariants.see(folded := fold(self._state, message))
            return folded
        sequence = sequence_in(message)
        breaches = list(self._invariants.breaches(message.partition, sequence, Pending()))
        self._invariants.see(folded := fold(self._state, message))
        part = _Part((sequence.epoch.counter, "", sequence.round.number), *place, sequence)
        if breaches and not folded.void:
            self._find(part, breaches[0])
        elif folded.changes and sequence.HasField("round") and not self._tally["before the start"]:
            self._find(part, f"it comes after later rounds than its own, {_name(part)}, and is not a repeat")
        elif folded.changes and any(each.WhichOneof("event") in _DECISIONS for each in folded.sequence().events):
            if sequence.HasField("epoch") and not sequence.HasField("round"):
                self._find(part, "a leader wrote these decisions without the record of a round")
            self._tally["unrecorded"] += 1
        return folded

    def _find(self, part: _Part, message: str) -> None:
        self._findings.append(Finding(position=part.position, message=message))

    def _notes(self) -> Iterator[str]:
        tally = self._tally
        if tally["unrecorded"]:
            whose = "The log has no recorded rounds, as Armada's own have none"
            if self._has_rounds:
                whose = f"{counted(tally['unrecorded'], 'message')} with decisions came from no recorded round"
            yield f"{whose}: only the invariants were checked."
        if count := sum(each.undecodable for each in self._state.partitions):
            yield f"Passed over: {counted(count, 'message')} that did not decode."
        if count := tally["of another policy"]:
            yield f"{counted(count, 'round')} had another policy version: only the invariants were checked."
        if count := self._invariants.leases_on_unknown_nodes:
            yield f"The log does not describe the nodes of {counted(count, 'lease')}, so their room was not checked."
        if count := tally["before the start"]:
            yield f"{counted(count, 'round')} could not be run again, as the log is trimmed past what they read."
        if count := tally["past the end"]:
            yield f"{counted(count, 'round')} could not be run again, as the log ends before what they read."


def _compare(part: _Part, expected: list[tuple[int, EventSequence]]) -> Finding | None:
    recorded, number = EventSequence(), part.sequence.round.part
    recorded.CopyFrom(part.sequence)
    recorded.ClearField("epoch")
    partition, due = expected[number] if number < len(expected) else (part.partition, EventSequence())
    if recorded.round.redacted:
        remove_free_text(due)
        due.round.redacted = True
    if (partition, due) == (part.partition, recorded):
        return None
    for ours, theirs in itertools.zip_longest(due.events, recorded.events):
        if ours != theirs:
            sides = [None if event is None else readable_event(event) for event in (theirs, ours)]
            message = f"{_name(part)} comes out differently when it is run again"
            return Finding(position=part.position, message=message, recorded=sides[0], expected=sides[1])
    if len(expected) > recorded.round.parts:
        missing = readable_event(expected[recorded.round.parts][1].events[0])
        return Finding(position=part.position, message=f"{_name(part)} should have decided more", expected=missing)
    return Finding(
        position=part.position,
        message=f"{_name(part)} has the right events under another heading",
        recorded=_heading(part.partition, recorded),
        expected=_heading(partition, due),
    )


def _heading(partition: int, sequence: EventSequence) -> dict[str, Any]:
    record: pb.Round = sequence.round
    address = {"partition": partition, "queue": sequence.queue, "job_set": sequence.job_set_name}
    return address | {"user": sequence.user_id, "parts": record.parts, "now_ns": record.now_ns}


def _name(part: _Part) -> str:
    return f"round {part.key[2]}{f' of epoch {part.key[0]}' * bool(part.key[0])}"
