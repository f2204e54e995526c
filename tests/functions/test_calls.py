"""Functions are defined inside the tests, so they travel by value as a script's or a notebook's do."""

import asyncio
import concurrent.futures
import functools
import json
import os
import random
import sys
import threading
import time
import traceback

import pytest

from armada_py import ClusterExecutor, InvalidInputError, JobError, LocalCluster, NotFoundError, UnavailableError
from armada_py.api import blob_calls
from armada_py.functions import packing
from tests.commands import armada
from tests.functions.rig import stored
from tests.waiting import is_gone, until


def test_calls_come_back_by_every_standard_way(pool):
    async def doubled(x):
        return 2 * x

    async def awaited():
        return await asyncio.get_running_loop().run_in_executor(pool, doubled, 4)

    offset, heard = 10, concurrent.futures.Future()
    futures = [pool.submit(lambda x, *, fn: x * fn + offset, x, fn=2) for x in range(3)]
    futures[0].add_done_callback(lambda done: heard.set_result(pool.submit(str, done.result())))
    assert sorted(each.result() for each in concurrent.futures.as_completed(futures, 60)) == [10, 12, 14]
    assert heard.result(60).result(60) == "10"
    assert list(pool.map(pow, range(7), [2] * 9, chunksize=3)) == [0, 1, 4, 9, 16, 25, 36]
    assert list(pool.map(doubled, [1])) == [2]
    assert list(pool.map(abs, [])) == []
    assert asyncio.run(awaited()) == 8


def test_a_class_comes_back_as_itself_and_unchanged(pool):
    class Model:
        seen = ()

    def fit(model):
        Model.seen = ("in the job",)
        return model, Model

    model, kind = pool.submit(fit, Model()).result()
    assert (type(model), kind, Model.seen) == (Model, Model, ())


def test_an_exception_keeps_its_type_cause_and_lines(pool):
    class RefusedError(Exception):
        def __init__(self, code, *, why):
            super().__init__(f"{code}: {why}")
            self.code = code

    def divide(x):
        try:
            return 1 / x
        except ZeroDivisionError as error:
            raise RefusedError(7, why="nothing to divide by") from error

    future = pool.submit(divide, 0)
    error = future.exception()
    assert (type(error), error.code, type(error.__cause__)) == (RefusedError, 7, ZeroDivisionError)
    text = "".join(traceback.format_exception(error))
    for part in (__file__, "in divide", "return 1 / x", f"Raised in job {future.job_id}"):
        assert part in text
    assert error.__cause__.__traceback__.tb_lasti >= 0  # Or IPython never finishes showing it.
    frame, line = list(traceback.walk_tb(error.__cause__.__traceback__))[-1]
    assert (frame.f_code.co_firstlineno, frame.f_lineno) == (divide.__code__.co_firstlineno, line)
    assert future.job.info().state == "failed"
    assert "nothing to divide by" in future.job.output(stream="stderr")


def test_every_other_way_to_end_says_what_happened(pool):
    def raises_a_lock():
        raise ValueError(threading.Lock())

    def crashes():
        print("giving \x1b[2Jup", file=sys.stderr)
        os._exit(3)

    def returns_a_stranger():
        return type("Stranger", (), {"__reduce__": lambda _: (__import__, ("no_such_module",))})()

    def recurses():
        return recurses()

    failed = pool.submit(crashes)
    expected = {
        pool.submit(recurses): (RecursionError, "maximum recursion"),
        failed: (JobError, r"exited with code 3. Its last words were:\ngiving \\x1b\[2Jup"),
        pool.submit(raises_a_lock): (JobError, "(?s)cannot be pickled.*in raises_a_lock.*ValueError"),
        pool.submit(threading.Lock): (TypeError, "its result cannot be pickled"),
        pool.submit(returns_a_stranger): (JobError, "cannot be read here: No module named 'no_such_module'"),
        pool.submit(os._exit, 0): (JobError, "ended without a result"),
        pool.submit(sys.exit, 5): (SystemExit, "5"),
        pool.options(cpu=1000).submit(int): (JobError, "rejected"),
        pool.options(python="/no/python").submit(int): (JobError, '"/no/python" does not exist'),
        pool.options(after=failed).submit(int): (JobError, f"cancelled.*{failed.job_id}"),
    }
    for future, (kind, message) in expected.items():
        with pytest.raises(kind, match=message):
            future.result(60)
    assert failed.exception().info.exit_code == 3


def test_options_reach_the_job_and_leave_the_executor_alone(pool, cluster):
    def second_time():
        assert os.environ["ARMADA_ATTEMPT"] == "2"
        return os.environ["COLOUR"], os.environ["ARMADA_JOB_SET_ID"]

    future = pool.options(retries=1, env={"COLOUR": "red"}).options(job_set="own").submit(second_time)
    assert future.result() == ("red", "own")
    assert (future.job.info().name, len(future.job.runs())) == ("second_time", 2)
    assert pool.submit(os.getenv, "COLOUR").result() is None
    big = pool.options(cpu=3, memory="200Mi").submit(time.sleep, 600)
    until(big.running)
    assert cluster[1].nodes()[0].allocated | {"cpu": "3", "memory": "200Mi"} == cluster[1].nodes()[0].allocated
    big.cancel()


def test_cancel_stops_a_queued_or_running_call(pool, cluster):
    def lingers():
        print(os.getpid())
        time.sleep(600)

    running, queued, other = pool.submit(lingers), *(pool.options(queue="held").submit(int) for _ in range(2))
    pid = int(until(running.job.output))
    until(running.running)
    assert not queued.running()
    assert [running.cancel(), running.cancel(), queued.cancel()] == [True] * 3
    assert not concurrent.futures.wait([running, queued], 0).not_done
    assert [job.state for job in cluster[1].wait([running, queued], 60)] == ["cancelled"] * 2
    assert is_gone(pid)
    other.job.cancel()
    with pytest.raises(concurrent.futures.CancelledError):
        other.result(60)


def test_a_map_that_is_given_up_cancels_the_rest(pool, cluster):
    held = pool.options(queue="held", job_set="given-up")
    with pytest.raises(TimeoutError):
        list(held.map(abs, range(3), timeout=0))
    with pytest.raises(InvalidInputError, match="the arguments of abs cannot be pickled"):
        held.map(abs, [*range(blob_calls.NAMES_PER_CALL), threading.Lock()])
    assert cluster[1].wait_for_job_set("held", "given-up", 60).counts["cancelled"] == 3 + blob_calls.NAMES_PER_CALL


def test_shutdown_waits_for_running_calls_and_takes_no_more(cluster, tmp_path):
    def until_released():
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return "finished"

    pool = ClusterExecutor(cluster[1])
    running, queued = pool.submit(until_released), pool.options(queue="held").submit(int)
    until(running.running)
    pool.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.options(cpu=1).submit(int)
    (tmp_path / "go").touch()
    pool.shutdown()
    assert (running.result(0), running.cancel(), queued.cancelled()) == ("finished", False, True)


def test_large_values_stay_off_the_log_and_leave_nothing_behind(cluster, tmp_path):
    data, client = cluster
    large = random.Random(1).randbytes(3 * blob_calls.PIECE_BYTES + 5)
    with ClusterExecutor(client) as pool:
        shared = functools.partial(lambda held, extra: held[::-1] + extra, large)
        waiting = [pool.options(queue="held").submit(shared, b"") for _ in range(3)]
        assert len(stored(data)) == 1 + len(waiting)
        assert list(pool.map(shared, [large, b"a secret"])) == [large[::-1] + large, large[::-1] + b"a secret"]
        assert all(each.cancel() for each in waiting)
    assert not stored(data)
    until(lambda: not list((data / "executor/functions").glob("run-*")))
    armada("log", "export", tmp_path / "export", "--data", data)
    log = (tmp_path / "export").read_bytes()
    assert not any(part in log for part in (large[:32], large[:-33:-1], b"a secret"))


def test_the_size_limit_is_named_for_arguments_and_results(pool, monkeypatch):
    monkeypatch.setattr(blob_calls, "MAX_BLOB_BYTES", 1 << 20)
    with pytest.raises(InvalidInputError, match=r"arguments of len would take 1,048,\d+ bytes; the limit is 1Mi"):
        pool.submit(len, bytes(1 << 20))
    with pytest.raises(JobError, match=r"result could not be stored: it would take 1,048,\d+ bytes"):
        pool.submit(bytes, 1 << 20).result()


@pytest.mark.parametrize(
    ("act", "kind", "message"),
    [
        (lambda pool: pool.submit("echo"), InvalidInputError, "expected a function"),
        (lambda pool: pool.options(cpus=2), InvalidInputError, 'Did you mean "cpu"'),
        (lambda pool: pool.options(memory="4GB"), InvalidInputError, "memory"),
        (lambda pool: pool.options(array=2), InvalidInputError, "array: a function's job cannot have it"),
        (lambda pool: pool.options(queue="nowhere").submit(int), NotFoundError, "nowhere"),
        (lambda pool: pool.options(priority_class="nothing").submit(int), InvalidInputError, "nothing"),
        (lambda pool: pool.map(abs, [1], chunksize=0), InvalidInputError, "chunksize"),
        (lambda pool: pool.submit(abs, pool.options(queue="held").submit(int)), InvalidInputError, "Pass its result"),
        (lambda _: ClusterExecutor(4), InvalidInputError, "expected a Client"),
    ],
)
def test_a_wrong_call_is_refused_at_once_and_stores_nothing(pool, cluster, act, kind, message):
    with pytest.raises(kind, match=message):
        act(pool)
    pool.shutdown(cancel_futures=True)
    assert not stored(cluster[0])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("PYTHON", "cpython 3.2", "made in cpython 3.2, and"), ("_HEADER", b"armada-pickle 2\n", "a format that")],
)
def test_a_call_from_another_python_or_release_is_refused(pool, monkeypatch, name, value, message):
    with monkeypatch.context() as patch:
        patch.setattr(packing, name, value)
        future = pool.options(not_before=1).submit(int)
    assert message in str(future.exception(60))


def test_the_format_is_as_documented():
    header, facts, pickle = packing.packed_input(b"pickle").split(b"\n")
    assert (header, set(json.loads(facts)), pickle) == (b"armada-pickle 1", {"python", "salt"}, b"pickle")
    assert packing.packed_input(b"pickle") != packing.packed_input(b"pickle")


def test_futures_fail_when_their_cluster_stops():
    with LocalCluster(cpus=0) as client:
        pool = ClusterExecutor(client)
        future = pool.submit(int)
    assert isinstance(future.exception(60), UnavailableError)
    pool.shutdown()


def test_a_notebook_shows_users_text_as_text(pool, cluster):
    hostile, client = '<img src=x onerror="alert(1)">\x1b', cluster[1]
    own = pool.options(name=hostile, job_set=hostile)
    returns, raises = own.submit(str, hostile), own.submit(int, hostile)
    jobs = client.wait([returns, raises])
    concurrent.futures.wait([returns, raises])
    command = client.submit(["echo", hostile], queue="held")
    shown = [own, returns, raises, returns.job, command, jobs, jobs[0], client.wait_for_job_set("default", hostile)]
    for html in (each._repr_html_() for each in shown):
        assert "&lt;img src=x" in html
        assert not any(raw in html for raw in ("<img", '"alert', "\x1b"))
    assert "succeeded" in returns._repr_html_()
    assert "ValueError" in raises._repr_html_()
    assert "\x1b" not in repr(own) + repr(returns)
    assert "is cordoned" in command.why()._repr_html_()
    for listing in (client.nodes(), client.queues(), returns.job.runs()):
        assert listing._repr_html_().count("<tr>") == len(listing) + 1
    assert client.handle("0" * 26)._repr_html_() is None
