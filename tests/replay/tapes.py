"""Tapes of test histories, whole or tampered with."""

import types

from armada_py.events import EventSequence
from armada_py.events.message import Position
from armada_py.log.protocol import Base
from armada_py.replay.moments import Moment
from armada_py.replay.tape import Tape
from armada_py.state import snapshot
from tests.histories import PARTITIONS, state_after


def tape_of(messages, trimmed=0):
    """The first `trimmed` messages are replaced with a snapshot."""
    state = state_after(messages[:trimmed])
    positions = {each.index: Position(each.ordinal) for each in state.partitions}
    tape = Tape(PARTITIONS, Base(positions, snapshot.encode(state, "log")) if trimmed else None)
    for message in messages[trimmed:]:
        tape.append(message.partition, message.payload)
    return tape


def tampered(messages, kind, change):
    """Calls `change` with the last event of this kind, after its sequence. Returns the position too."""
    tape, sequences = Tape(PARTITIONS), [EventSequence.FromString(message.payload) for message in messages]
    at, event = [(at, event) for at, each in enumerate(sequences) for event in each.events if event.HasField(kind)][-1]
    change(sequences[at], event)
    for message, sequence in zip(messages, sequences, strict=True):
        tape.append(message.partition, sequence.SerializeToString())
    return tape, f"{messages[at].partition}/{messages[at].ordinal}"


async def replay(recorded):
    """What a whole log holds."""
    moment = Moment(await Tape.of(recorded))
    return types.SimpleNamespace(jobs=list(moment.jobs()), messages=moment.messages, undecodable=moment.undecodable)
