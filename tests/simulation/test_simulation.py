"""The seeds that CI runs, and proof that they are worth running."""

import functools
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.commands import ROOT
from tests.docs import run_page
from tests.simulation.faults import FAULTS
from tests.simulation.planted import BUGS
from tests.simulation.weather import CHANCES
from tests.simulation.world import SeedError, simulate

SEEDS = range(200)
BLOCK = 50
SITUATIONS = (
    "a fenced message",
    "a start from a snapshot",
    "a round that was run again",
    "a gang's success",
    "expired tombstones",
    "a lease ahead",
    "a withdrawn lease",
    "a service that is ready",
    "a deployment",
    *(f"a run again after: {cause}" for cause in ("error", "lost", "lease_expired", "preempted", "gang")),
    *(f"a job's end: {cause}" for cause in ("succeeded", "error", "cancelled", "dependency", "duplicate", "preempted")),
)


@functools.cache
def seen_from(first):
    return sum((simulate(seed).seen for seed in range(first, first + BLOCK)), Counter())


@pytest.mark.parametrize("first", SEEDS[::BLOCK])
def test_every_invariant_holds_and_all_work_ends(first):
    assert seen_from(first)["a job's end: succeeded"] > BLOCK


def test_the_seeds_meet_every_fault_and_situation():
    missing = {*CHANCES, *(fault.__name__ for fault in FAULTS), *SITUATIONS}
    for first in SEEDS[::BLOCK]:
        missing -= seen_from(first).keys() if missing else set()
    assert not missing


def test_a_seed_gives_the_same_log_in_any_process():
    script = "from tests.simulation.world import simulate; print(*(simulate(seed).digest() for seed in range(6)))"
    elsewhere = subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "1"}
    )
    here = {seed: simulate(seed).digest() for seed in reversed(range(6))}
    assert elsewhere.decode().split() == [here[seed] for seed in range(6)]
    assert len(set(here.values())) == 6


def first_failure(rule):
    for seed in range(500):
        try:
            simulate(seed)
        except SeedError as error:
            if getattr(error.__cause__, "rule", None) == rule:
                return seed, str(error)
    raise AssertionError(f"no seed breaks {rule}")


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught_by_a_seed_that_shows_it_again(name):
    with BUGS[name].planted():
        seed, message = first_failure(BUGS[name].breaks)
        with pytest.raises(SeedError) as again:
            simulate(seed)
    assert str(again.value) == message
    assert f"python -m tests.simulation {seed} --trace" in message


def test_the_manuals_commands_run(tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    assert "Traceback" not in run_page("docs/development.md", tmp_path)
