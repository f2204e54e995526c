import contextlib

from armada_py.views.database import Database, adapter_for
from armada_py.views.outputs import Outputs


async def test_pieces_are_taken_once_and_in_order_and_deleted_by_run(db_url):
    async with contextlib.aclosing(Database(adapter_for(db_url()))) as database:
        outputs, first, second = Outputs(database), [(1, b"\0\xff'\\")], [(2, b"b")]
        for run_id in ("a'\0", "b"):
            assert await outputs.put(run_id, 5, 9, second) == 0
            assert await outputs.put(run_id, 0, 5, first) == 5
            assert await outputs.put(run_id, 0, 5, first) == 5
            assert await outputs.put(run_id, 5, 9, second) == 9
            assert await outputs.read(run_id, 0) == (first + second, 9)
        await outputs.delete(["a'\0"])
        assert await outputs.read("a'\0", 0) == ([], 0)
        assert await outputs.read("b", 5) == (second, 9)
