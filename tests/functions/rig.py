import contextlib
import sqlite3


def stored(data):
    """The names of the blobs in a data folder."""
    with contextlib.closing(sqlite3.connect(data / "blobs.db")) as connection:
        return {name for (name,) in connection.execute("SELECT name FROM blobs")}
