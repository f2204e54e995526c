import contextlib
import random

from armada_py.views import sqlite
from armada_py.views.projection import Table


def test_many_rows_are_stored_whole_whichever_columns_they_share(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_PATTERNS_PER_TABLE", 4)
    table, chance, expected = Table("t", ("a", "b", "k", "c", "d"), key=("k",)), random.Random(0), {}
    with contextlib.closing(sqlite.SqliteConnection(tmp_path / "views.db")) as connection:
        connection.change("CREATE TABLE t (a, b, k PRIMARY KEY, c, d)")
        for _ in range(30):
            choices = [chance.sample([None, 0, 7, "", "text", b"bytes"], chance.randint(1, 2)) for _ in range(4)]
            keys = sorted(chance.sample(range(2000), chance.choice([255, 256, 257, 600])))
            rows = [(*map(chance.choice, choices[:2]), key, *map(chance.choice, choices[2:])) for key in keys]
            connection.stage([(table, rows)])()
            expected |= zip(keys, rows, strict=True)
            assert connection.query("SELECT * FROM t ORDER BY k") == [expected[key] for key in sorted(expected)]
