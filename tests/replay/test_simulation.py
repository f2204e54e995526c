import json
import re
import xml.dom.minidom

import pytest

from armada_py import InvalidInputError, Replay, simulate
from tests.commands import ROOT
from tests.histories import Cluster, registered, submits
from tests.replay.tapes import tape_of

TRACES = ROOT.parent / "shared/traces"
NODE = "nodes: [{cpu: 4}]\n"
SWF = """; MaxProcs: 4
1  0  0 100 3 -1 -1 3 100 -1 1 7 1 -1 -1 -1 -1 -1
2 10 90  50 4 -1 -1 4  60 -1 1 8 1 -1 -1 -1 -1 -1
3 20  0  30 1 -1 -1 1  40 -1 1 7 1 -1 -1 -1 -1 -1
4 30 -1  -1 1 -1 -1 1  40 -1 5 7 1 -1 -1 -1 -1 -1
"""
PODS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
p0,1000,1024,1,500,V100|A10,LS,Running,0,100,0
p1,1000,0,1,1000,,BE,Pending,10,40,
"""
NODES = "sn,cpu_milli,memory_mib,gpu,model\nn0,8000,8192,1,V100\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="workload", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def replay_of(messages, tmp_path):
    tape_of(messages).export(tmp_path / "log")
    return Replay(tmp_path / "log")


def test_the_figures_of_a_workload_that_can_be_worked_out_by_hand(write):
    figures = simulate(write(NODE + "jobs: [{count: 3, every: 10s, runs: 100s, cpu: 2}]")).figures["simulated"]
    assert (figures.states, figures.span_s, figures.use) == ({"succeeded": 3}, 200, {"cpu": 0.75})
    assert (figures.waits.median_s, figures.waits.max_s, figures.fairness) == (0, 80, None)


def test_timeouts_failures_retries_and_dependencies_take_their_course(write):
    jobs = """jobs:
      - {name: slow, runs: 100s, timeout: 10s}
      - {runs: 5s, afterFailure: slow}
      - {runs: 20s, fails: 1, retries: 2, retryDelay: 10s}
      - {runs: 1s, cpu: 5}
    """
    figures = simulate(write(NODE + jobs)).figures["simulated"]
    assert figures.states == {"failed": 2, "succeeded": 1, "rejected": 1}
    assert (figures.span_s, figures.waits.max_s, figures.never_started) == (90, 10, 1)


def test_fairness_and_preemptions_follow_the_settings(write):
    first = "{queue: a, array: 4, runs: 1h, priorityClass: armada-preemptible}"
    file = write(f"{NODE}jobs: [{first}, {{queue: b, at: 1s, array: 4, runs: 1h}}]")
    fair, unfair = (simulate(file, {"scheduler": {"protected_fraction": each}}).figures["simulated"] for each in (1, 9))
    assert (fair.preemptions, fair.fairness, fair.queues["a"].preemptions) == (2, 1, 2)
    assert (unfair.preemptions, unfair.fairness) == (0, 0.5)


def test_a_seed_gives_one_log_which_verifies_and_is_its_own_what_if(tmp_path):
    file = tmp_path / "workload.yaml"
    file.write_text(
        (ROOT / "examples/workload.yaml")
        .read_text()
        .replace("count: 600", "count: 60")
        .replace("array: 150", "array: 50")
    )
    first = simulate(file)
    for name, outcomes in (("first", first), ("again", simulate(file)), ("other", simulate(file, seed=2))):
        outcomes.export(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "again").read_bytes() != (tmp_path / "other").read_bytes()
    replay = Replay(tmp_path / "first")
    verification, figures = replay.verify(), replay.what_if({}).figures
    assert (verification.ok, verification.notes, first.figures["simulated"].preemptions > 0) == (True, [], True)
    assert figures["recorded"] == figures["simulated"] == first.figures["simulated"]


def test_what_if_there_had_been_more_nodes_or_no_preemption(night, tmp_path):
    replay = replay_of(night.messages, tmp_path)
    recorded, roomy = replay.what_if({"nodes": [{"cpu": 1, "count": 3}]}).figures.values()
    assert (recorded.preemptions, round(recorded.waits.max_s), roomy.preemptions, roomy.waits.max_s) == (1, 60, 0, 0)
    assert recorded.states == roomy.states == {"succeeded": 2, "failed": 1}
    gentle = replay.what_if({"scheduler": {"protectedFraction": 5}, "port": 1}).figures["simulated"]
    assert (gentle.preemptions, round(gentle.waits.max_s)) == (0, 60)


def test_what_if_says_what_it_assumed_of_jobs_that_never_finished(tmp_path):
    cluster = Cluster()
    cluster.control(registered("n1", cpu=1))
    cluster.publish(*submits(1, array=3))
    cluster.settle()
    outcomes = replay_of(cluster.messages, tmp_path).what_if({})
    assert "3 jobs never ran to an end" in outcomes.assumptions[-1]
    assert outcomes.figures["simulated"].span_s == 180


def test_what_if_takes_armadas_log_once_it_is_given_nodes():
    replay = Replay(ROOT / "tests/events/data/history-2026.pb")
    with pytest.raises(InvalidInputError, match="describes no nodes"):
        replay.what_if({})
    recorded, simulated = replay.what_if({"nodes": [{"cpu": 64, "memory": "256Gi", "gpu": 8}]}).figures.values()
    assert simulated.jobs == recorded.jobs
    assert simulated.states["succeeded"] >= recorded.states["succeeded"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_swf_trace_beside_its_recorded_waits_with_and_without_backfill(write, encoding):
    file = write(SWF.replace("\n", "\r\n\r\n"), encoding=encoding)
    outcomes = simulate(file, queues_by="user")
    assert [each.waits.mean_s for each in outcomes.figures.values()] == [30, 30]
    assert (list(outcomes.figures["simulated"].queues), outcomes.assumptions[-1][:15]) == (
        ["user-7", "user-8"],
        "Left out: 1 job",
    )
    assert simulate(file, {"scheduler": {"backfill": False}}).figures["simulated"].waits.max_s == 130


@pytest.mark.parametrize(
    "saved",
    [
        str.upper,
        lambda text: "A title\n\n" + text.replace("1024", "1.024E+03"),
        lambda text: "\ufeff" + text.replace(",", ";") + ";;\n",
    ],
)
def test_alibabas_trace_however_it_was_saved(write, saved):
    write(saved(NODES), "openb_node_list_gpu_node.csv")
    outcomes = simulate(write(saved(PODS)))
    figures = outcomes.figures["simulated"]
    assert (figures.span_s, figures.waits.max_s, figures.use["nvidia.com/gpu"]) == (130, 90, 1)
    assert "For 1 pod that asked for part of a GPU" in outcomes.assumptions[-1]


@pytest.mark.skipif(not TRACES.exists(), reason="the public traces are not here")
@pytest.mark.parametrize(("name", "lines"), [("KTH-SP2.swf", 319), ("openb_pod_list_default.csv", 301)])
def test_the_start_of_each_public_trace(write, name, lines):
    file = write("\n".join((TRACES / name).read_text().splitlines()[:lines]))
    nodes = TRACES / "openb_node_list_gpu_node.csv" if name.endswith(".csv") else None
    assert simulate(file, nodes=nodes).figures["simulated"].states == {"succeeded": 300}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: the file is empty"),
        (NODE, ':1: the list of "jobs" is missing'),
        ("jobs: [{runs: 1s}]", "there are no nodes"),
        (NODE + "jobs: [{cpu: 1}]", ':2: jobs[0]: "runs" is missing'),
        (NODE + "jobs: [{runs: 9m-2m}]", ":2: jobs[0].runs: expected a length of time"),
        (NODE + "jobs: [{runs: 1s, evry: 2s}]", ':2: jobs[0].evry: unknown key. Did you mean "every"?'),
        (NODE + "jobs: [{runs: 1s, memory: 4GB}]", ':2: jobs[0].memory: "4GB" is not a quantity'),
        (NODE + "jobs: [{runs: 1s, after: x}]", ':2: jobs[0].after: "x" is not the name of a job above'),
        (NODE + "jobs: [{runs: 1s, count: 1000, array: 1001}]", ":2: jobs[0]: the file has more than the limit"),
        (NODE + "jobs: [{runs: 1s, count: 1000, every: 99d}]", ":2: jobs[0]: its last submit would come after"),
        ("nodes: [{cpu: lots}]\njobs: [{runs: 1s}]", ':1: nodes[0].cpu: "lots" is not a quantity'),
        (SWF + "5 1 2\n", ":6: has 3 columns"),
        (SWF.replace("100 3", "1x2 3"), ':2: column 4: "1x2" is not a number'),
        (PODS.replace("qos", "class"), ':1: it needs one column "qos"'),
        (PODS.replace("1000,1024", "-5,1024"), ":2: cpu_milli: -5 is negative"),
        (PODS + "Total,2000", ":4: this looks like a row of totals"),
    ],
    ids=range(16),
)
def test_a_bad_workload_is_refused_with_its_place(write, text, message):
    with pytest.raises(InvalidInputError, match=re.escape(message)):
        simulate(write(text))


def test_the_report_stands_alone_and_keeps_names_as_text(write, tmp_path):
    hostile = "<script>alert(1)</script>"
    outcomes = simulate(
        write(
            NODE
            + json.dumps([{"name": hostile, "queue": each, "runs": "1m", "cpu": 3} for each in (hostile, "b")]).join(
                ["jobs: ", ""]
            )
        )
    )
    outcomes.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    charts = [xml.dom.minidom.parseString(each) for each in re.findall("<svg.*?</svg>", page)]
    assert [
        len(charts[number].getElementsByTagName(tag))
        for number, tag in enumerate(["polyline", "polyline", "polygon", "rect"])
    ] == [1, 1, 2, 3]
    assert not re.search("<script|http:|https:|src=|href=", page)
    with pytest.raises(InvalidInputError, match="exists and is not a report"):
        outcomes.write_report(tmp_path / "workload")


def test_in_the_trace_no_two_runs_share_a_track(write, tmp_path):
    simulate(write(NODE + "jobs: [{count: 30, every: 0s-20s, runs: 10s-1m}]")).write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    runs, ends = [each for each in events if each["ph"] == "X"], {}
    for run in runs:
        assert ends.get(run["tid"], 0) <= run["ts"]
        ends[run["tid"]] = run["ts"] + run["dur"]
    assert (len(runs), len(ends)) == (30, 4)
    assert [each["args"]["jobs"] for each in events if each["ph"] == "C" and each["name"] == "running"][-1] == 0


def test_what_if_gives_a_run_that_is_still_going_the_time_that_it_has_had(tmp_path):
    cluster = Cluster()
    cluster.control(registered("n1", cpu=1))
    cluster.publish(*submits(1))
    cluster.settle()
    cluster.now_ns += 3600 * 10**9
    cluster.control(registered("n2", cpu=1))
    assert round(replay_of(cluster.messages, tmp_path).what_if({}).figures["simulated"].span_s) == 3600


def test_what_if_carries_on_the_jobs_that_a_trimmed_log_begins_with(night, tmp_path):
    trimmed = replay_of(night.messages, tmp_path).at("+90s").messages
    tape_of(night.messages, trimmed).export(tmp_path / "trimmed")
    recorded, simulated = Replay(tmp_path / "trimmed").what_if({}).figures.values()
    assert (simulated.states, simulated.preemptions) == (recorded.states, 1)
    assert round(recorded.span_s) == 240
    assert simulated.queues["b"].jobs == 1


def test_what_if_points_out_a_misspelt_queue_and_nodes_that_are_too_small(night, tmp_path):
    config = {"nodes": [{"cpu": 0.5}], "queues": [{"name": "a", "parent": "top"}, {"name": "top"}, {"name": "bb"}]}
    said = "\n".join(replay_of(night.messages, tmp_path).what_if(config).assumptions)
    assert 'names queue "bb", which the log does not have' in said
    assert "it needs 1 cpu, and the largest node has" in said


def test_what_if_does_not_run_the_duplicate_of_a_job_from_before_a_trim(tmp_path):
    cluster = Cluster()
    cluster.control(registered("n1", cpu=2))
    for number in (1, 2):
        trimmed = len(cluster.messages)
        cluster.publish(*submits(number, client_id="once"))
        cluster.settle()
    tape_of(cluster.messages, trimmed).export(tmp_path / "trimmed")
    assert [each.jobs for each in Replay(tmp_path / "trimmed").what_if({}).figures.values()] == [1, 1]
