import contextlib

import pytest

from armada_py.views.projection import installed_projections
from armada_py.views.sqlite import SqliteViews


@pytest.fixture(params=["sqlite"])
def open_views(tmp_path):
    """Opens views of a log on each adapter. The same `name` opens the same database again."""
    with contextlib.ExitStack() as stack:

        def open_views(log, name="views", projections=None):
            views = SqliteViews(tmp_path / f"{name}.db", log.id, projections or installed_projections())
            return stack.enter_context(contextlib.closing(views))

        yield open_views
