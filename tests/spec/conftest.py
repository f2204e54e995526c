from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the current folder, so that messages name it without a path."""
    monkeypatch.chdir(tmp_path)

    def write(content, name="jobs.yaml"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write
