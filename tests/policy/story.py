"""Plays the scenarios in tests/scenarios: the real fold and policy, on a fake clock.

A scenario is paragraphs of commands, each on a line that starts with "> ". After each command, rounds run until there
is nothing left to decide, and the lines under the command are what they wrote. Commands joined by ";" reach the log
together. A line that starts with "#" is a comment.

Each public method of `Story` is a command: words are its arguments, and `key=value` its keyword arguments.
"""

import json
import shlex

from armada_py.events import Event, build, ids, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.rounds import next_deadline_ns
from armada_py.spec.quantities import parse_milli
from armada_py.state.failures import error_for, reason_of
from armada_py.state.states import Cause
from tests.histories import Cluster, check, configured, job_id, submit

PROMPT = "> "


def played(scenario):
    """The scenario with the output that its commands give now."""
    story, lines = Story(), []
    for line in scenario.splitlines():
        if line.startswith(PROMPT):
            lines += [line, *story._play(line.removeprefix(PROMPT))]
        elif not line or line.startswith("#"):
            lines.append(line)
    return "\n".join(lines) + "\n"


class Story:
    def __init__(self):
        self._cluster = Cluster()
        self._names = {}
        self._verdicts = {}
        self._output = []

    # Operators.

    def config(self, **settings):
        self._cluster.control(configured(**settings))

    def queue(self, name, **settings):
        self._cluster.control(Event(queueUpserted={"name": name, **settings}))

    def node(self, name, pool="default", **capacity):
        """Registers an executor with one node, of the same name."""
        milli = {resource: parse_milli(str(amount)) for resource, amount in capacity.items()}
        self._cluster.control(build.executor_registered(name, pool, {name: milli}))

    def cordon(self, node):
        self._cluster.control(Event(executorSettingsUpserted={"executor_id": node, "cordoned": True}))

    def uncordon(self, node):
        self._cluster.control(Event(executorSettingsDeleted={"executor_id": node}))

    # Users.

    def submit(self, *names, queue="default", job_set="s", **spec):
        """Takes the fields of a `JobSpec`."""
        events = []
        for name in names:
            events.append(submit(len(self._names) + 1, **spec))
            self._names[job_id(len(self._names) + 1)] = name
        self._cluster.publish(*events, queue=queue, job_set=job_set)

    def cancel(self, name, reason=""):
        job = self._job(name)
        self._cluster.about(job, build.cancel(job.id, reason))

    def cancel_set(self, *states, queue="default", job_set="s"):
        self._cluster.publish(build.cancel_set(state.upper() for state in states), queue=queue, job_set=job_set)

    def reprioritise(self, name, priority):
        job = self._job(name)
        self._cluster.about(job, build.reprioritise(job.id, priority))

    def preempt(self, name, reason=""):
        job = self._job(name)
        self._cluster.about(job, build.preempt(job.id, reason))

    # Executors. Each reports on a job's newest live run, or with a name such as "a@n1" on the one on that node.

    def starts(self, *names):
        for name in names:
            self._report(name, build.run_running)

    def succeeds(self, *names):
        for name in names:
            self._report(name, build.run_succeeded)

    def fails(self, name, message="exit code 1", cause="error"):
        self._report(name, build.run_failed, error_for(Cause(cause), message))

    def stops(self, name):
        """The run ends, as it was told to."""
        stop = self._run(name)[1].stop
        if stop.cause is Cause.LIFETIME:
            self.fails(name, stop.message, stop.cause)
        else:
            self._report(name, build.run_preempted if stop.cause is Cause.PREEMPTED else build.run_cancelled)

    def heartbeats(self, node, status):
        """The next round learns that the executor is ready, silent or lost."""
        self._verdicts[node] = pb.ExecutorStatus.Value(f"EXECUTOR_{status.upper()}")

    # The clock, and looking on.

    def wait(self, seconds):
        """Rounds run only at the deadlines that the policy names, as they do in the scheduler's loop."""
        end_ns = self._cluster.now_ns + seconds * NS_PER_S
        while (deadline_ns := next_deadline_ns(self._cluster.index)) is not None and deadline_ns <= end_ns:
            self._cluster.now_ns = max(deadline_ns, self._cluster.now_ns)
            assert self._settle(), "a deadline came, and the round had nothing to do"
        self._cluster.now_ns = end_ns

    def jobs(self):
        self._output.append(", ".join(f"{name} {self._job(name).state}" for name in self._names.values()))

    def _play(self, line):
        self._output = []
        for command in line.split(";"):
            name, *words = shlex.split(command)
            options = {key: _value(text) for key, text in (word.split("=", 1) for word in words if "=" in word)}
            getattr(self, name)(*(_value(word) for word in words if "=" not in word), **options)
        self._settle()
        return self._output

    def _settle(self):
        verdicts, self._verdicts = self._verdicts, {}
        events = [event for sequence in self._cluster.settle(verdicts) for event in sequence.events]
        check(self._cluster.state)
        self._output += filter(None, map(self._told, events))
        return events

    def _told(self, event):
        kind = event.WhichOneof("event")
        line = _WORDING[kind](getattr(event, kind))
        line = line and f"{ids.job_id_of(event)} {line}".strip()
        for key, name in self._names.items():
            line = line.replace(key, name)
        return line

    def _job(self, name):
        return next(self._cluster.jobs[key] for key, known in self._names.items() if known == name)

    def _run(self, name):
        name, _, node = name.partition("@")
        job = self._job(name)
        return job, [run for run in job.live_runs if node in ("", run.node)][-1]

    def _report(self, name, builder, *arguments):
        job, run = self._run(name)
        self._cluster.about(job, builder(job.id, run.id, *arguments))


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def _why(body):
    reason = reason_of(body.errors[0])
    return f"({reason.cause}): {reason.message}"


_WORDING = {
    "jobValidated": lambda body: "",
    "jobDuplicateDetected": lambda body: f"is a duplicate of {body.old_job_id}",
    "jobRunLeased": lambda body: f"is leased to {body.node_id}",
    "jobRunStopRequested": lambda body: f"is told to stop ({pb.JobRunStopRequested.Cause.Name(body.cause).lower()})",
    "jobRunErrors": lambda body: f"loses a run {_why(body)}",
    "jobRequeued": lambda body: "is queued again",
    "reprioritisedJob": lambda body: f"now has priority {body.priority}",
    "cancelJob": lambda body: "is cancelled with its set",
    "cancelledJob": lambda body: f"is cancelled{body.reason and ': '}{body.reason}",
    "jobSucceeded": lambda body: "has succeeded",
    "jobErrors": lambda body: f"has ended {_why(body)}",
    "executorStatusChanged": lambda body: (
        f"{body.executor_id} is {pb.ExecutorStatus.Name(body.status).removeprefix('EXECUTOR_').lower()}"
    ),
    "tombstonesExpired": lambda body: "a partition forgets what is past retention",
}
