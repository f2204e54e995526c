"""What a live server's log says, read as `armada replay` reads it."""

import tempfile
from pathlib import Path

from armada_py import Replay
from armada_py.policy.services import Condition, condition_of
from armada_py.state.fold import fold


def replay_of(server):
    with tempfile.TemporaryDirectory() as folder:
        server.armada("log", "export", Path(folder, "log"))
        return Replay(Path(folder, "log"))


def healthy_counts(server, name):
    """How many replicas were healthy, and how many live, after each message of the log."""
    tape, counts = replay_of(server)._tape, []
    state = tape.first_state()
    for message in tape.messages():
        if (folded := fold(state, message)).job_set == name and folded.changes:
            jobs = next(iter(folded.changes)).job_set.jobs.values()
            counts.append((sum(condition_of(job) is Condition.HEALTHY for job in jobs), len(jobs)))
    return counts
