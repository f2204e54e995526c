"""A DAG for Armada's own Airflow operator. It takes ARMADA_URL, as HOST:PORT with TLS, and ARMADA_TOKEN."""

import os

from airflow.sdk import DAG
from armada.model import GrpcChannelArgs
from armada.operators.armada import ArmadaOperator
from armada_client.armada.submit_pb2 import JobSubmitRequestItem
from armada_client.k8s.io.api.core.v1.generated_pb2 import Container, PodSpec
from armada_token import Token


def task(name, script, **options):
    pod = PodSpec(containers=[Container(name="main", image="busybox", command=["sh", "-c", script])])
    return ArmadaOperator(
        task_id=name,
        name=name,
        channel_args=GrpcChannelArgs(os.environ["ARMADA_URL"], [("grpc.enable_http_proxy", 0)], auth=Token()),
        armada_queue="default",
        job_request=JobSubmitRequestItem(pod_spec=pod, namespace="default"),
        poll_interval=1,
        **options,
    )


with DAG("greeting") as dag:
    task("hello", "echo hello from {{ dag.dag_id }}")
