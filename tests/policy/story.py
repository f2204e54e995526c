"""Plays the scenarios in tests/scenarios: the real fold and policy, on a fake clock.

A scenario is paragraphs of commands, each on a line that starts with "> ". After each command, rounds run until there
is nothing left to decide, and the lines under the command are what they wrote. Commands joined by ";" reach the log
together. A line that starts with "#" is a comment.

Each public method of `Story` is a command: words are its arguments, and `key=value` its keyword arguments.
"""

import json
import shlex
from datetime import UTC, datetime

from armada_py.events import Event, build, ids, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.explaining import Explainer
from armada_py.policy.preview import preview
from armada_py.spec.constraints import parse_taint
from armada_py.spec.quantities import format_milli, parse_milli
from armada_py.state.failures import error_for, reason_of
from armada_py.state.states import Cause
from tests.histories import Cluster, check, configured, job_id, restored, submits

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

    def node(self, name, pool="default", labels=None, taint=None, **capacity):
        """Registers an executor with one node, of the same name."""
        milli = {resource: parse_milli(str(amount)) for resource, amount in capacity.items()}
        event = build.executor_registered(name, pool, {name: milli})
        node = event.executorRegistered.nodes[0]
        node.labels.update(labels or {})
        if taint:
            node.taints.add(**parse_taint(taint, ())._asdict())
        self._cluster.control(event)

    def kubernetes(self, name, **capacity):
        """The same, for an executor that runs pods."""
        event = build.executor_registered(name, "default", {name: {each: 1000 * n for each, n in capacity.items()}})
        event.executorRegistered.kubernetes = True
        self._cluster.control(event)

    def cordon(self, node):
        self._cluster.control(Event(executorSettingsUpserted={"executor_id": node, "cordoned": True}))

    def uncordon(self, node):
        self._cluster.control(Event(executorSettingsDeleted={"executor_id": node}))

    # Users.

    def submit(self, *names, queue="default", job_set="s", **spec):
        """Takes the fields of a `JobSpec`. The members of an array or gang "a" are "a0", "a1" and so on."""
        self._cluster.publish(*self._submits(names, spec), queue=queue, job_set=job_set)

    def dry_run(self, *names, queue="default", **spec):
        sequence = build.sequence(queue, "s", self._submits(names, spec), self._cluster.now_ns)
        for key, found in preview(restored(self._cluster.state), [sequence], self._cluster.now_ns).items():
            words = [key, "would be:", found.outcome, found.node, *found.preempts, found.message]
            self._output.append(self._named(" ".join(filter(None, words))))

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

    def fails(self, name, message="exit code 1", cause="error", exit_code=0):
        self._report(name, build.run_failed, error_for(Cause(cause), message, exit_code=exit_code))

    def stops(self, *names):
        """The runs end, as they were told to."""
        for name in names:
            stop = self._run(name)[1].stop
            if stop.cause is Cause.LIFETIME:
                self.fails(name, stop.message, stop.cause)
            else:
                report = build.run_preempted if stop.cause is Cause.PREEMPTED else build.run_cancelled
                self._report(name, report, stop.message)

    def heartbeats(self, node, status):
        """The next round learns that the executor is ready, silent or lost."""
        self._verdicts[node] = pb.ExecutorStatus.Value(f"EXECUTOR_{status.upper()}")

    # The clock, and looking on.

    def wait(self, seconds):
        """Rounds run only at the deadlines that the policy names, as they do in the scheduler's loop."""
        end_ns = self._cluster.now_ns + seconds * NS_PER_S
        while self._cluster.wake_ns is not None and self._cluster.wake_ns <= end_ns:
            self._cluster.now_ns = max(self._cluster.wake_ns, self._cluster.now_ns)
            assert self._settle(), "a deadline came, and the round had nothing to do"
        self._cluster.now_ns = end_ns

    def jobs(self):
        self._output.append(", ".join(f"{name} {self._job(name).state}" for name in self._names.values()))

    def why(self, name):
        self._settle()
        self._output += map(
            self._named, Explainer(self._cluster.index, self._cluster.now_ns).explain(self._job(name)).lines
        )

    def shares(self, *queues, pool="default"):
        self._settle()
        for queue in queues:
            share = Explainer(self._cluster.index, self._cluster.now_ns).share(queue, pool)
            figures = f"{share.actual_share:.0%}, is owed {share.fair_share:.0%} and wants {share.demand:.0%}"
            self._output.append(f"{queue} holds {figures}")

    def _submits(self, names, spec):
        for field in ("after", "after_failure", "after_any"):
            if field in spec:
                spec[field] = [self._id(name) for name in spec[field].split(",")]
        if "not_before" in spec:
            spec["not_before"] = datetime.fromtimestamp(self._cluster.now_ns // NS_PER_S + spec["not_before"], UTC)
        events = []
        for name in names:
            members = submits(len(self._names) + 1, **spec)
            for body in (event.submitJob for event in members):
                self._names[body.job_id] = f"{name}{body.array_index}" if body.HasField("array_index") else name
            events += members
        return events

    def _id(self, name):
        """Such as "#2" stands for the second job, which may be yet to come."""
        return job_id(int(name[1:])) if name.startswith("#") else self._job(name).id

    def _play(self, line):
        self._output = []
        for command in line.split("; "):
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
        return self._named(line and f"{ids.job_id_of(event)} {line}".strip())

    def _named(self, line):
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
    return f"({reason.cause}){'' if 'needed the room' in reason.message else f': {reason.message}'}"


def _leased(body):
    meeting = body.rendezvous
    leader = f", to meet on {meeting.host}" if meeting.host and not meeting.one_node else ""
    return f"is leased to {body.node_id}{' as a guest' * body.borrowed}{leader}"


def _stop(body):
    cause = pb.JobRunStopRequested.Cause.Name(body.cause).lower()
    return f"is told to stop ({cause}){f': {body.reason}' if body.for_job_id else ''}"


def _reserved(body):
    nodes = ", ".join(place.node_id for place in body.places)
    if body.review_ns and not nodes:
        return "will go before the other queues"
    return f"{'awaits its victims on' if body.preempting else 'reserves'} {nodes}" if nodes else "loses its reservation"


def _requeued(body):
    memory = f" with {format_milli('memory', body.memory_milli)}" if body.memory_milli else ""
    return f"is queued again{memory}{', after a delay' * bool(body.not_before_ns)}"


_WORDING = {
    "jobValidated": lambda body: "",
    "jobDuplicateDetected": lambda body: f"is a duplicate of {body.old_job_id}",
    "jobRunLeased": _leased,
    "jobRunStopRequested": _stop,
    "jobReserved": _reserved,
    "jobReleased": lambda body: "has waited long enough",
    "usageSampled": lambda body: "",
    "ratesSpent": lambda body: "",
    "jobRunErrors": lambda body: "" if body.errors[0].HasField("jobRunPreemptedError") else f"loses a run {_why(body)}",
    "jobRequeued": _requeued,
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
