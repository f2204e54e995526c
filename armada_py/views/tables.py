"""Our own tables: their rows, and the migrations that create them. Times are nanoseconds since 1970, or 0."""

from typing import NamedTuple

from armada_py.state.states import JobState
from armada_py.views.projection import Table


class JobRow(NamedTuple):
    job_id: str
    log_partition: int
    ordinal: int
    queue: str
    job_set: str
    owner: str
    client_id: str
    array_index: int | None
    shape: bytes
    external_uri_digest: bytes | None
    state: str
    priority: int
    runs: int
    node: str
    exit_code: int | None
    signal: int
    peak_memory_bytes: int
    cpu_ms: int
    output_bytes: int
    cause: str
    message: str
    ended_by: str
    duplicate_of: str
    submitted_ns: int
    started_ns: int
    changed_ns: int


class RunRow(NamedTuple):
    job_id: str
    log_partition: int
    ordinal: int
    attempt: int
    run_id: str
    executor: str
    node: str
    pool: str
    state: str
    exit_code: int | None
    signal: int
    peak_memory_bytes: int
    cpu_ms: int
    output_bytes: int
    cause: str
    message: str
    leased_ns: int
    pending_ns: int
    started_ns: int
    ended_ns: int


# Each key includes the partition, so that no row depends on how the partitions were interleaved. A job's also
# includes the ordinal of its submit: an id that the fold has forgotten can be submitted again, and is another job.
JOBS = Table("jobs", JobRow._fields, key=("job_id", "log_partition", "ordinal"))
SHAPES = Table("shapes", ("digest", "data"), key=("digest",), merge="keep")
RUNS = Table("runs", RunRow._fields, key=("job_id", "log_partition", "ordinal", "attempt"))
JOB_SETS = Table("job_sets", ("queue", "job_set", *JobState), key=("queue", "job_set"), merge="add")
QUEUE_COUNTS = Table("queue_counts", ("queue", *JobState), key=("queue",), merge="add")
TIMELINE_STEPS_S = (1, 15, 360, 10_800)
"""The timeline counts everything once for each of these, and once more under step 0, which is all of time."""
TIMELINE_KEPT_STEPS = 3000
"""No chart looks further back, so pruning takes the rest."""
TIMELINE_COUNTS = ("submitted", "started", "stopped", *(state for state in JobState if state.ended))
_TIMELINE_KEY = ("step_s", "at_s", "queue", "cause")
TIMELINE = Table("timeline", (*_TIMELINE_KEY, *TIMELINE_COUNTS), key=_TIMELINE_KEY, merge="add")
EVENTS = Table(
    "events",
    ("queue", "job_set", "log_partition", "ordinal", "sequence"),
    key=("queue", "job_set", "log_partition", "ordinal"),
)

JOBS_MIGRATIONS = (
    (
        """CREATE TABLE jobs (
            job_id TEXT NOT NULL, log_partition INTEGER NOT NULL, ordinal BIGINT NOT NULL,
            queue TEXT NOT NULL, job_set TEXT NOT NULL, owner TEXT NOT NULL, client_id TEXT NOT NULL,
            array_index BIGINT, shape BLOB NOT NULL, external_uri_digest BLOB,
            state TEXT NOT NULL, priority BIGINT NOT NULL, runs INTEGER NOT NULL, node TEXT NOT NULL,
            exit_code INTEGER, signal BIGINT NOT NULL, peak_memory_bytes BIGINT NOT NULL, cpu_ms BIGINT NOT NULL,
            output_bytes BIGINT NOT NULL, cause TEXT NOT NULL, message TEXT NOT NULL, ended_by TEXT NOT NULL,
            duplicate_of TEXT NOT NULL,
            submitted_ns BIGINT NOT NULL, started_ns BIGINT NOT NULL, changed_ns BIGINT NOT NULL,
            PRIMARY KEY (job_id, log_partition, ordinal))""",
        # A listing merges one range for each state, so it reads no job of a state that it does not show. Columns
        # are concatenated so that each listing matches one index, and no planner walks another past other jobs.
        "CREATE INDEX jobs_by_state ON jobs ((state || ''), submitted_ns, job_id, log_partition, ordinal)",
        "CREATE INDEX jobs_by_queue ON jobs (queue, state, submitted_ns, job_id, log_partition, ordinal)",
        """CREATE INDEX jobs_by_set ON jobs (
            job_set, (queue || ''), state, submitted_ns, job_id, log_partition, ordinal)""",
        "CREATE INDEX jobs_by_uri ON jobs (external_uri_digest) WHERE external_uri_digest IS NOT NULL",
        "CREATE TABLE shapes (digest BLOB PRIMARY KEY, data BLOB NOT NULL)",
    ),
    # It gives the latest failure of each cause. A job that waits, runs or has succeeded is not in it.
    ("CREATE INDEX jobs_by_cause ON jobs (cause, (queue || ''), changed_ns) WHERE cause <> ''",),
)
RUNS_MIGRATIONS = (
    (
        """CREATE TABLE runs (
            job_id TEXT NOT NULL, log_partition INTEGER NOT NULL, ordinal BIGINT NOT NULL, attempt INTEGER NOT NULL,
            run_id TEXT NOT NULL, executor TEXT NOT NULL, node TEXT NOT NULL, pool TEXT NOT NULL, state TEXT NOT NULL,
            exit_code INTEGER, signal BIGINT NOT NULL, peak_memory_bytes BIGINT NOT NULL, cpu_ms BIGINT NOT NULL,
            output_bytes BIGINT NOT NULL, cause TEXT NOT NULL, message TEXT NOT NULL,
            leased_ns BIGINT NOT NULL, pending_ns BIGINT NOT NULL, started_ns BIGINT NOT NULL, ended_ns BIGINT NOT NULL,
            PRIMARY KEY (job_id, log_partition, ordinal, attempt))""",
        "CREATE INDEX runs_by_id ON runs (run_id)",
    ),
)
JOB_SETS_MIGRATIONS = (
    (
        """CREATE TABLE job_sets (
            queue TEXT NOT NULL, job_set TEXT NOT NULL,
            queued BIGINT NOT NULL, leased BIGINT NOT NULL, pending BIGINT NOT NULL, running BIGINT NOT NULL,
            succeeded BIGINT NOT NULL, failed BIGINT NOT NULL, cancelled BIGINT NOT NULL, preempted BIGINT NOT NULL,
            rejected BIGINT NOT NULL,
            PRIMARY KEY (queue, job_set))""",
        "CREATE INDEX job_sets_by_name ON job_sets (job_set)",
    ),
    (
        """CREATE TABLE queue_counts (
            queue TEXT PRIMARY KEY,
            queued BIGINT NOT NULL, leased BIGINT NOT NULL, pending BIGINT NOT NULL, running BIGINT NOT NULL,
            succeeded BIGINT NOT NULL, failed BIGINT NOT NULL, cancelled BIGINT NOT NULL, preempted BIGINT NOT NULL,
            rejected BIGINT NOT NULL)""",
        """INSERT INTO queue_counts SELECT queue, sum(queued), sum(leased), sum(pending), sum(running), sum(succeeded),
            sum(failed), sum(cancelled), sum(preempted), sum(rejected) FROM job_sets GROUP BY queue""",
    ),
)
TIMELINE_MIGRATIONS = (
    (
        """CREATE TABLE timeline (
            step_s INTEGER NOT NULL, at_s BIGINT NOT NULL, queue TEXT NOT NULL, cause TEXT NOT NULL,
            submitted BIGINT NOT NULL, started BIGINT NOT NULL, stopped BIGINT NOT NULL,
            succeeded BIGINT NOT NULL, failed BIGINT NOT NULL, cancelled BIGINT NOT NULL, preempted BIGINT NOT NULL,
            rejected BIGINT NOT NULL,
            PRIMARY KEY (step_s, at_s, queue, cause))""",
    ),
)
EVENTS_MIGRATIONS = (
    (
        """CREATE TABLE events (
            queue TEXT NOT NULL, job_set TEXT NOT NULL, log_partition INTEGER NOT NULL, ordinal BIGINT NOT NULL,
            sequence BLOB NOT NULL,
            PRIMARY KEY (queue, job_set, log_partition, ordinal))""",
    ),
)
