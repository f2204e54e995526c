"""The package as users get it, run away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.commands import ROOT
from tests.docs import blocks

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv on PATH")


def run(*words, cwd, **variables):
    # These would point git, Python or uv at the checkout.
    ours = ("GIT_", "PYTHONPATH", "VIRTUAL_ENV", "UV_NO_SYNC", "UV_PROJECT")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | variables
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted work counts."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", cwd=folder)
    run("git", f"--git-dir={folder}/.git", "--work-tree=.", "add", "--all", cwd=ROOT)
    settings = ("user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false")
    run("git", *(word for each in settings for word in ("-c", each)), "commit", "-m", "Snapshot", cwd=folder)
    run("git", "restore", ".", cwd=folder)
    return folder


def install_and_run(requirement, folder):
    run("uv", "venv", "--python", sys.executable, "venv", cwd=folder)
    run("uv", "pip", "install", "--python", "venv", "--constraint", ROOT / "requirements.lock", requirement, cwd=folder)
    shutil.copy(ROOT / "examples/hello.yaml", folder)
    assert "Hello from armada-py\n" in run(folder / "venv/bin/armada", "run", "hello.yaml", cwd=folder)


def test_a_built_wheel_is_typed_and_runs_jobs(repository, tmp_path):
    run("uv", "build", "--python", sys.executable, "--out-dir", tmp_path, cwd=repository)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"armada_py/py.typed", "ingesters/py.typed", "ingesters/jobs.py"} <= set(archive.namelist())
        pages = [str(path.relative_to(ROOT)) for path in ROOT.glob("armada_py/server/web/dashboard/[st]*/*")]
        assert set() < set(pages) <= set(archive.namelist())
    install_and_run(wheel, tmp_path)


def test_an_install_from_git_runs_jobs(repository, tmp_path):
    install_and_run(f"armada-py @ git+{repository.as_uri()}", tmp_path)


@pytest.mark.timeout(600)
def test_the_readmes_first_commands_work_in_a_fresh_clone(repository, tmp_path):
    """The second only collects the tests here. CI runs the same command in full, and this test is part of that."""
    run("git", "clone", repository, tmp_path, cwd=repository)
    run_jobs, run_tests = (line.partition("#")[0].strip() for line in blocks("README.md", "shell")[0].splitlines())
    assert "Hello from armada-py\n" in run("sh", "-c", run_jobs, cwd=tmp_path, UV_PYTHON=sys.executable)
    assert "tests/test_install.py" in run("sh", "-c", run_tests, cwd=tmp_path, PYTEST_ADDOPTS="--collect-only")
    assert f"tests.rigs pulsar postgres kubernetes airflow -- {run_tests}" in (ROOT / ".ci/run").read_text()
    assert run("git", "status", "--porcelain", cwd=tmp_path) == ""
