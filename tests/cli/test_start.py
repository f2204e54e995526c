"""Help, completion, and what `armada up` says."""

import importlib.metadata
import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.commands import ARMADA, Server, armada, keepers_of, serving

HEAVY = {"grpc", "google", "msgspec", "yaml", "structlog", "rich", "asyncio"}


def test_the_version_is_the_distributions():
    assert armada("--version").stdout == f"armada {importlib.metadata.version('armada-py')}\n"


@pytest.mark.parametrize("words", ["--help", "run --help", "log export -h"])
def test_help_imports_nothing_heavy(words):
    done = armada(*words.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert done.stdout.startswith("Usage: armada")
    assert "typer" in imported
    assert not imported & HEAVY


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", "reprioritize replay"),
        ("log ex", "export"),
        ("run --tim", "--timeout"),
        ("jobs --state ru", "running"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""eval "$(armada completion bash)"
        COMP_WORDS=(armada {typed}); COMP_CWORD={len(typed.split())}
        $(complete -p armada | sed 's/.*-F //'); echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{Path(ARMADA).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == f"{offered}\n"


def test_up_names_its_addresses_and_logs_to_standard_error(server):
    http_url = re.fullmatch(r"ready at 127\.0\.0\.1:\d+ \(HTTP: (\S+)\), with data in .*\n", server.ready_line)[1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{http_url}/health") as answer:
        assert answer.status < 300
    assert re.search(r"\[info +\] offering .*'cpu': '8'", server.stderr)


def test_log_lines_can_be_json_from_a_chosen_level_up(tmp_path):
    env = os.environ | {"ARMADA_LOG_FORMAT": "json", "ARMADA_LOG_LEVEL": "WARNING"}
    with serving(tmp_path, "--allow-anonymous", "--cpus", 0, env=env) as server:
        assert armada("nodes", "--url", server.url, "-o", "json").stdout == "[]\n"
    [line] = map(json.loads, server.stderr.splitlines())
    assert (line["level"], line["event"]) == (
        "warning",
        "anyone who can reach the port can run programs on every executor",
    )


def test_flags_win_over_the_config_file_and_ctrl_c_stops_everything(tmp_path):
    (tmp_path / "config.yaml").write_text("executor: {cpus: 5, memory: 1Gi, resources: {a: 1}}")
    server = Server(tmp_path / "data", "--config", tmp_path / "config.yaml", "--cpus", 3, "--resource", "b=2")
    assert server.stop(signal.SIGINT) == 0
    assert not keepers_of(server.data)
    assert server.json("nodes")[0]["capacity"].items() >= {"cpu": "3", "memory": "1Gi", "a": "1", "b": "2"}.items()
