"""Armada's Airflow operator, unchanged, in a real Airflow: over TLS, with a token."""

import json
import os
import shutil
import subprocess

import pytest
import trustme

from armada_py import Client
from tests.commands import ROOT, serving
from tests.rigs.fixtures import needs

MORE = """
def fail_the_first_try(context, _result):
    assert context["ti"].try_number > 1, "as if the worker had died after its submit"


with dag:
    wait = f"until grep -q 'running trigger in line' {os.environ['AIRFLOW_HOME']}/airflow.txt; do sleep 0.1; done"
    task("deferred", f"{wait}; exit 7", deferrable=True)
    again = {"retries": 1, "retry_delay": 0, "reattach_policy": "running_or_succeeded"}
    task("reattached", "echo once", post_execute=fail_the_first_try, **again)

if __name__ == "__main__":
    import json

    with open("tasks.json", "w") as file:
        json.dump({each.task_id: [each.state, each.try_number] for each in dag.test().get_task_instances()}, file)
"""


@pytest.mark.timeout(400)
def test_a_dag_runs_defers_fails_and_reattaches(tmp_path):
    python, dag, authority = needs("airflow"), tmp_path / "dags/greeting.py", trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    shutil.copytree(ROOT / "examples/airflow", tmp_path, dirs_exist_ok=True)
    dag.write_text(dag.read_text() + MORE)
    tls = ("--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "server.pem")
    with serving(tmp_path / "data", "--cpus", 2, *tls) as server, Client(data=server.data) as client:
        env = os.environ | {
            "AIRFLOW_HOME": str(tmp_path),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES": "airflow.* armada_token.Token",
            "ARMADA_URL": server.url.removeprefix("tls://"),
            "ARMADA_TOKEN": server.token,
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(tmp_path / "ca.pem"),
            "PYTHONUNBUFFERED": "1",
            "PYTHONPATH": str(tmp_path / "plugins"),
        }
        for words in (["-m", "airflow", "db", "migrate"], [dag]):
            with (tmp_path / "airflow.txt").open("w") as file:
                code = subprocess.call([python, *words], cwd=tmp_path, env=env, stdout=file, stderr=file, timeout=300)
            said = (tmp_path / "airflow.txt").read_text()
            assert code == 0, said[-5000:]
        tasks = json.loads((tmp_path / "tasks.json").read_text())
        assert tasks == {"hello": ["success", 1], "deferred": ["failed", 1], "reattached": ["success", 2]}, said[-5000:]
        hello, once, deferred = sorted(client.jobs(), key=lambda job: job.command)
        assert server.armada("logs", hello.job_id).stdout == "hello from greeting\n"
    assert f"Attached to existing Armada job with job-id {once.job_id}" in said
    assert f"'{deferred.job_id}' in queue 'default' terminated with state 'Failed'" in said
    assert "Termination reason: exited with code 7" in said
