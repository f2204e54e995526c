"""Armada's own client, set up as its users would."""

import collections
import contextlib

import grpc
from armada_client.armada import event_pb2, submit_pb2
from armada_client.client import ArmadaClient
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec

LIFE = ["submitted", "queued", "leased", "pending", "running", "succeeded"]
_Details = collections.namedtuple("_Details", "method timeout metadata credentials")


class Token(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, token):
        self._metadata = [("authorization", f"Bearer {token}")]

    def intercept_unary_unary(self, continuation, details, request):
        return continuation(_Details(details.method, details.timeout, self._metadata, None), request)

    intercept_unary_stream = intercept_unary_unary


def channel_to(server, **options):
    return grpc.insecure_channel(server.url, [("grpc.enable_http_proxy", 0)], **options)


@contextlib.contextmanager
def stock_client(server, kind=ArmadaClient, **options):
    with channel_to(server, **options) as channel:
        yield kind(grpc.intercept_channel(channel, Token(server.token)))


def item(script="true", priority_class=None, cpu="100m", **fields):
    amounts = {"cpu": {"string": cpu}, "memory": {"string": "64Mi"}}
    container = {"name": "main", "image": "busybox", "command": ["sh", "-c", script]}
    container["resources"] = {"requests": amounts, "limits": amounts}
    pod = PodSpec(containers=[container], priorityClassName=priority_class)
    return submit_pb2.JobSubmitRequestItem(pod_spec=pod, namespace="team", **fields)


def submit(client, queue, *items, job_set="set"):
    return [each.job_id for each in client.submit_jobs(queue, job_set, items).job_response_items]


def watch(client, queue, *, until, after=None):
    """The events up to the first of the kind `until`, but for reports of use."""
    stream, events = client.get_job_events_stream(queue, "set", after), []
    while not events or events[-1].type.value != until:
        events.append(client.unmarshal_event_response(next(stream)))
    client.unwatch_events(stream)
    return [event for event in events if event.type.value != "utilisation"]


def kinds(events):
    return [event.type.value for event in events]


def stored_kinds(client, queue):
    stream = client.event_stub.GetJobSetEvents(event_pb2.JobSetRequest(queue=queue, id="set"))
    return [each.message.WhichOneof("events") for each in stream]


def status_of(call, *arguments, **options):
    try:
        answer = call(*arguments, **options)
        if hasattr(answer, "__next__"):
            next(answer, None)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"
