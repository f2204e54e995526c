"""The log's messages, and how to identify, build and batch them."""

from armada_py.events import events_pb2 as pb

Event = pb.EventSequence.Event
EventSequence = pb.EventSequence

__all__ = ["Event", "EventSequence", "pb"]
