"""Sends ARMADA_TOKEN with every call."""

import os

import grpc


class Token(grpc.AuthMetadataPlugin):
    """A deferred task stores its channel's arguments, so this is serialisable, and holds no secret."""

    def __call__(self, _context, callback):
        callback([("authorization", f"Bearer {os.environ['ARMADA_TOKEN']}")], None)

    def serialize(self):
        return {}

    @staticmethod
    def deserialize(_data, _version):
        return Token()
