"""The shipped rules, in Prometheus' own checker: each on series that must raise it, and on a near miss."""

import json
import re

import pytest
import yaml

from tests.metrics.prometheus import EXAMPLES, promtool

RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load((EXAMPLES / "alerts.yaml").read_text())["groups"]
    for rule in group["rules"]
}
LEADER, UP = "armada_scheduler_leader", 'up{job="armada"}'
READ = 'armada_log_messages_total{partition="%d"}'
LAG = 'armada_view_lag_messages{view="jobs"}'
ROUNDS = 'armada_scheduler_round_seconds_bucket{phase="decide",le="%s"}'
CALLS = 'armada_api_calls_total{code="%s"}'
SHARE, FAIR = (f'armada_queue_{name}_ratio{{queue="q",pool="p"}}' for name in ("share", "fair_share"))
RUNS, LEASES = 'armada_run_failures_total{cause="%s"}', "armada_time_to_lease_seconds_count"
QUEUED, EXECUTORS = 'armada_jobs{state="queued"}', 'armada_executors{status="%s"}'

# Series with a sample a minute, the minute at which the rule is asked, and the labels and summary that it must give.
FIRING = [
    ("ArmadaProcessDown", {'up{job="armada",instance="a"}': "1 0x9"}, 3, {"job": "armada", "instance": "a"},
     "a cannot be scraped: it is down, or refuses the token."),
    ("ArmadaNotReady", {'armada_ready{instance="a"}': "0x9"}, 5, {"instance": "a"},
     "a is not ready. Its /ready says why."),
    ("ArmadaNoLeader", {UP: "1x9", LEADER: "1 0x9"}, 2, {}, None),
    ("ArmadaNoLeader", {UP: "0x9"}, 2, {}, None),
    ("ArmadaNoLeader",
     {'up{job="armada",cluster="a"}': "1x9", 'up{job="armada",cluster="b"}': "1x9", LEADER + '{cluster="a"}': "1x9"},
     2, {"cluster": "b"}, None),
    ("ArmadaLeaderFlapping", {"armada_scheduler_epoch": "7+1x4"}, 4, {}, "The leader changed 4 times in 15 minutes."),
    ("ArmadaExecutorsLost", {EXECUTORS % "lost": "2x9"}, 5, {},
     "Executors lost: 2. `armada nodes` names them; restart or delete each."),
    ("ArmadaCallsFailing", {CALLS % "OK": "0+90x20", CALLS % "UNAVAILABLE": "0+10x20"}, 10, {},
     "10% of calls fail through no fault of the caller."),
    ("ArmadaBehindTheLog", {'armada_log_lag_seconds{instance="a"}': "15x9"}, 2, {"instance": "a"},
     "a is at least 15 s behind the log."),
    ("ArmadaViewBehind", {READ % 0: "5x9", LAG: "1x9"}, 4, {"view": "jobs"},
     "The view jobs is over two minutes behind. Is an ingester running for it?"),
    ("ArmadaViewBehind", {READ % 0: "0+500x9", READ % 1: "0+500x9", LAG: "0+1000x9"}, 5, {"view": "jobs"},
     "The view jobs is over two minutes behind. Is an ingester running for it?"),
    ("ArmadaUnreadableMessages", {"armada_log_undecodable_messages_total": "0x20 1x9"}, 22, {}, None),
    ("ArmadaSlowRounds", {ROUNDS % "1.0": "0+90x20", ROUNDS % "2.5": "0+100x20", ROUNDS % "+Inf": "0+100x20"}, 15,
     {"phase": "decide"}, "Over 1% of rounds take more than a second to decide."),
    ("ArmadaNowhereToRun", {QUEUED: "3x20", EXECUTORS % "ready": "0x20"}, 10, {}, None),
    ("ArmadaQueueStarved", {SHARE: "0.1x70", FAIR: "0.5x70"}, 60, {"queue": "q", "pool": "p"},
     "Queue q has held under half its fair share of pool p for an hour."),
    ("ArmadaRunsLost", {RUNS % "lease_expired": "0+20x40", LEASES: "0+100x40"}, 20, {}, None),
]  # fmt: skip
QUIET = [
    ("ArmadaProcessDown", {UP: "1 0 0 1", 'up{job="node"}': "0x9"}, 3),
    ("ArmadaNotReady", {"armada_ready": "0x4 1"}, 5),
    ("ArmadaNoLeader", {UP: "1x9", LEADER + '{instance="a"}': "1 0x9", LEADER + '{instance="b"}': "0 0 1x9"}, 2),
    ("ArmadaLeaderFlapping", {"armada_scheduler_epoch": "70+1x3 73"}, 4),
    ("ArmadaExecutorsLost", {EXECUTORS % "lost": "0x9", EXECUTORS % "cordoned": "2x9"}, 6),
    ("ArmadaCallsFailing", {CALLS % "OK": "0+96x20", CALLS % "NOT_FOUND": "0+50x20", CALLS % "UNKNOWN": "0+4x20"}, 10),
    ("ArmadaBehindTheLog", {"armada_log_lag_seconds": "15 15 0.5 15"}, 3),
    ("ArmadaViewBehind", {READ % 0: "5x9", LAG: "0x9"}, 5),
    ("ArmadaViewBehind", {READ % 0: "0+500x9", READ % 1: "0+500x9", LAG: "1500x9"}, 5),
    ("ArmadaUnreadableMessages", {"armada_log_undecodable_messages_total": "3x30"}, 22),
    ("ArmadaSlowRounds", {ROUNDS % "1.0": "0+995x20", ROUNDS % "2.5": "0+1000x20", ROUNDS % "+Inf": "0+1000x20"}, 15),
    ("ArmadaNowhereToRun", {QUEUED: "0x20", EXECUTORS % "ready": "0x20"}, 11),
    ("ArmadaNowhereToRun", {QUEUED: "3x20", EXECUTORS % "ready": "1x20"}, 11),
    ("ArmadaQueueStarved", {SHARE: "0.3x70", FAIR: "0.5x70"}, 65),
    ("ArmadaQueueStarved", {SHARE: "0x70", FAIR: "0x70"}, 65),
    ("ArmadaRunsLost", {RUNS % "error": "0+50x40", RUNS % "lost": "0+5x40", LEASES: "0+100x40"}, 20),
]


def case(name, series, minute, labels=None, summary=None):
    rule = RULES[name]
    annotations = {"summary": summary or rule["annotations"]["summary"]}
    alerts = [] if labels is None else [{"exp_labels": labels | rule["labels"], "exp_annotations": annotations}]
    return {
        "input_series": [{"series": each, "values": values} for each, values in series.items()],
        "interval": "1m",
        "alert_rule_test": [{"alertname": name, "eval_time": f"{minute}m", "exp_alerts": alerts}],
    }


@pytest.mark.parametrize("cases", [FIRING, QUIET], ids=["firing", "quiet"])
def test_every_rule(cases, tmp_path):
    assert {name for name, *_ in cases} == set(RULES)
    tests = {"rule_files": [str(EXAMPLES / "alerts.yaml")], "tests": [case(*each) for each in cases]}
    (tmp_path / "tests.yaml").write_text(json.dumps(tests))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "tests.yaml")


def test_the_rules_pass_the_checker():
    assert f"SUCCESS: {len(RULES)} rules found" in promtool("check", "rules", EXAMPLES / "alerts.yaml")


def test_the_page_lists_every_rule():
    page = (EXAMPLES.parents[1] / "docs/metrics.md").read_text()
    assert re.findall(r"^\| `(Armada\w+)`", page, re.MULTILINE) == list(RULES)
