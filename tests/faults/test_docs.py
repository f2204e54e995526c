import pytest

from tests.docs import run_page


@pytest.mark.parametrize("page", ["docs/executors.md", "docs/failover.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("ARMADA_PORT", "0")
    monkeypatch.setenv("ARMADA_HTTP_PORT", "0")
    assert "Traceback" not in run_page(page, tmp_path)
