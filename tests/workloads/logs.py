"""What a live server's log says, read as `armada replay` reads it."""

import tempfile
from pathlib import Path

from armada_py import Replay


def replay_of(server):
    with tempfile.TemporaryDirectory() as folder:
        server.armada("log", "export", Path(folder, "log"))
        return Replay(Path(folder, "log"))


def tape_of(server):
    return replay_of(server)._tape
