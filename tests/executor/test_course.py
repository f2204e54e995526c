import asyncio
import threading
import types

from armada_py.api.executor_calls import Lease
from armada_py.executor.steps.course import Course, Yard
from armada_py.executor.steps.notes import Notes
from armada_py.executor.steps.ports import Ports
from tests.histories import submit
from tests.waiting import eventually


async def test_teardown_waits_for_a_setup_under_way_however_many_steps_were_given_up_between(tmp_path):
    calls, may_end, finished = [], threading.Event(), asyncio.Event()

    def set_up(*_):
        calls.append("setup begins")
        may_end.wait(60)
        calls.append("setup ends")

    storage = types.SimpleNamespace(set_up=set_up, tear_down=lambda *_, **__: calls.append("teardown"))
    entered = []
    outbox = types.SimpleNamespace(put=lambda event: entered.append(event.jobRunProgressed.workflow_state))
    shape = submit(1, directives="#DW jobdw type=xfs capacity=1MB name=tmp").submitJob.SerializeToString()
    lease = Lease("run", "job", "queue", "set", "executor", "node", "pool", 1, 0, shape, False, False, False, None)
    course = Course(
        Yard(tmp_path, None, storage, Ports(range(24000, 24001), 0), Notes(tmp_path), outbox), lease, None, None
    )
    course.prepare(calls.append)
    await eventually(lambda: calls)
    course.wind_down(lambda: None)
    course.finish(None, finished.set)
    for _ in range(10):
        await asyncio.sleep(0)
    states_meanwhile = entered[:]
    may_end.set()
    await finished.wait()
    assert states_meanwhile == ["Setup"]
    assert calls == ["setup begins", "setup ends", "teardown"]
