"""Runs that were leased ahead: in a real keeper, and from the submit to the result."""

import itertools

import pytest

from armada_py import Client, JobSpec
from armada_py.executor.keeper.messages import Cause, Started
from tests.commands import armada, serving
from tests.executor.keeper_rig import FOREVER, open_rig, program, shell


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path / "executor") as rig:
        yield await rig.attach()


async def test_the_runs_of_a_lane_go_one_at_a_time_and_in_order(rig):
    names = [f"run-{number}" for number in range(20)]
    for name in names:
        rig.start(name, program("true"), follows="a run that has ended")
    ends = [await rig.ended(name) for name in names]
    ran = [each for each in ends if each.cause is not Cause.WITHDRAWN]  # A busy machine may not get through them all.
    assert {each.cause for each in ran} == {Cause.SUCCEEDED}
    assert len(ran) > 1
    assert all(first.at_ns < second.started_ns for first, second in itertools.pairwise(ran))


async def test_a_run_behind_a_long_one_is_withdrawn_untouched_and_holds_up_no_other_lane(rig, tmp_path):
    rig.start("long", shell(FOREVER))
    rig.start("behind", program("touch", str(tmp_path / "touched")), follows="long")
    assert (await rig.run(program("true"), run_id="beside")).cause is Cause.SUCCEEDED
    withdrawn = await rig.ended("behind")
    assert (withdrawn.cause, withdrawn.started_ns, rig.of(Started, "behind")) == (Cause.WITHDRAWN, 0, [])
    rig.keeper.stop("long")
    assert (await rig.run(program("true"), run_id="later", follows="elsewhere")).cause is Cause.SUCCEEDED
    await rig.ended("long")
    assert not (tmp_path / "touched").exists()


async def test_the_next_executor_learns_of_a_run_that_waited_and_was_stopped(rig):
    rig.start("long", shell(FOREVER))
    rig.start("behind", program("true"), follows="long")
    rig.keeper.stop("behind")
    await rig.keeper.close()
    await rig.attach()
    assert rig.keeper.held.keys() == {"long", "behind"}
    assert (await rig.ended("behind")).cause is Cause.WITHDRAWN


async def test_a_folder_that_an_earlier_run_has_had_is_as_good_as_new(rig):
    look = "pwd; ls -A; ls -ld . | cut -c1-10"
    for number, script in enumerate(["true", "chmod 755 .", "touch .left", "rmdir $PWD", "true"]):
        await rig.run(shell(script), run_id=f"earlier-{number}")
        await rig.run(shell(look), run_id=f"next-{number}")
        assert rig.output(f"next-{number}") == f"{rig.folder.resolve()}/work/next-{number}\ndrwx------\n"
    await rig.keeper.close()
    assert [path.name for path in rig.folder.rglob("*") if path.is_dir() and path.name != "output"] == [
        "work",
        "earlier-2",
    ]


def test_a_withdrawn_lease_is_no_attempt_and_loses_no_output(tmp_path):
    script = 'case $ARMADA_ARRAY_INDEX in [2468]0) sleep 0.5;; esac; echo "$ARMADA_ARRAY_INDEX $ARMADA_ATTEMPT"'
    data = tmp_path / "data"
    with serving(data, "--cpus", "1"), Client(data=data) as client:
        jobs = client.submit_many([JobSpec(script, array=120)], job_set="s")
        followed = [b"".join(job.follow_output()).decode() for job in jobs]
        assert followed == [f"{index} 1\n" for index in range(120)]
        assert {(job.state, job.runs) for job in client.wait(jobs)} == {("succeeded", 1)}
        runs = sorted((run.started, run.finished) for job in jobs for run in job.runs())
        assert len(runs) == 120
        assert all(first[1] <= second[0] for first, second in itertools.pairwise(runs))
    assert "the run before it has not ended" in armada("log", "cat", "--data", data).stdout
    assert armada("replay", "--verify", data).stdout.startswith("Verified")
