"""Jobs that keep their own record of what ran, and a reading of the log that shares no code with the fold."""

import fcntl
from collections import defaultdict

from google.protobuf.message import DecodeError

from armada_py import JobSpec
from armada_py.events import EventSequence
from armada_py.log.recording import open_recording
from tests.waiting import until

# A run holds its job's lock for as long as any of its processes lives, so a second run finds the lock taken.
_SCRIPT = """
cd "$0"
exec 9>"$ARMADA_JOB_ID.lock"
note() { echo "$ARMADA_JOB_ID $ARMADA_RUN_ID $$" >>"$1"; }
flock -n 9 || note overlaps
echo begin
note starts
$1
echo end
note ends
exit $2
"""
OUTPUT = "begin\nend\n"
_RUN_ENDS = ("jobRunSucceeded", "jobRunErrors", "jobRunCancelled")


class Witness:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()
        for name in ("starts", "ends", "overlaps"):
            (folder / name).touch()
        self._gate = (folder / "gate").open("w")
        fcntl.flock(self._gate, fcntl.LOCK_EX)

    def job(self, *, gated=True, code=0, **options):
        """A gated job runs until `open_gate`."""
        work = "flock -s gate true" if gated else "sleep 0.2"
        return JobSpec(["sh", "-c", _SCRIPT, str(self._folder), work, str(code)], **options)

    def open_gate(self):
        self._gate.close()

    def notes(self, name):
        """For each job, the run ids and process ids that it has noted."""
        found = defaultdict(list)
        for line in (self._folder / name).read_text().splitlines(keepends=True):
            if line.endswith("\n"):
                job_id, run_id, pid = line.split()
                found[job_id].append((run_id, int(pid)))
        return found

    def pid_of(self, job, start=1):
        return until(lambda: self.notes("starts")[job.job_id][start - 1 :], 90)[0][1]


class LogReading:
    """The runs that an export's leaders made. The fold would refuse a second live one, and so hide it."""

    def __init__(self, export):
        self.runs = defaultdict(list)
        self.doubled = set()
        self.void = self.undecodable = 0
        self._live = defaultdict(set)
        fences = defaultdict(lambda: (0, ""))
        with open_recording(export) as recording:
            for message in recording.messages():
                try:
                    sequence = EventSequence.FromString(message.payload)
                except DecodeError:
                    self.undecodable += 1
                    continue
                epoch = (sequence.epoch.counter, sequence.epoch.leader)
                if sequence.HasField("epoch") and epoch < fences[message.partition]:
                    self.void += 1
                    continue
                for event in sequence.events:
                    if event.HasField("partitionMarker"):
                        fences[message.partition] = epoch
                    else:
                        self._read(event)
        self.epoch = max(fences.values())

    def _read(self, event):
        kind = event.WhichOneof("event")
        body = getattr(event, kind) if kind else None
        if kind == "jobRunLeased" and body.run_id not in self.runs[body.job_id]:
            if self._live[body.job_id]:
                self.doubled.add(body.job_id)
            self.runs[body.job_id].append(body.run_id)
            self._live[body.job_id].add(body.run_id)
        elif kind in _RUN_ENDS:
            self._live[body.job_id].discard(body.run_id)
