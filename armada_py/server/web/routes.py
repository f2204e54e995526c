"""The table of REST routes. Armada's own descriptors say which verb and path each of its methods has."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from armada_client.armada import submit_pb2
from armada_client.google.api import annotations_pb2
from google.protobuf import message_factory

from armada_py.api import calls, operator_calls
from armada_py.server import service
from armada_py.server.armada_routes import ARMADA_METHODS, ARMADA_SERVICES
from armada_py.server.gate import Route
from armada_py.server.web.go_json import as_json
from armada_py.spec import values
from armada_py.spec.fields import OnUnknown
from armada_py.spec.messages import as_message

_PARAMETER = re.compile(r"\{(\w+)\}")


class Endpoint(msgspec.Struct, frozen=True, kw_only=True):
    verb: str
    path: str
    name: str
    route: Route | None
    """None for a method of Armada's that is not implemented."""
    request_of: Callable[[object, Mapping[str, str], OnUnknown], object]
    """Takes the body's values, or without a body the query's, and then the path's."""
    json_of: Callable[[Any], object] = as_json
    takes: Any = None
    gives: Any = None
    """The descriptors of both messages. A report has neither."""
    has_body: bool = False
    streams: bool = False

    @property
    def parameters(self) -> list[str]:
        return _PARAMETER.findall(self.path)

    def match(self, raw_path: str) -> re.Match[str] | None:
        return _pattern(self.path).fullmatch(raw_path)


@functools.cache
def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(_PARAMETER.sub(r"(?P<\1>[^/]+)", path))


def _armadas() -> Iterator[Endpoint]:
    services = dict.fromkeys([*ARMADA_SERVICES, *submit_pb2.DESCRIPTOR.services_by_name.values()])
    for method in (method for each in services for method in each.methods):
        rule = method.GetOptions().Extensions[annotations_pb2.http]
        if verb := rule.WhichOneof("pattern"):
            yield Endpoint(
                verb=verb.upper(),
                path=getattr(rule, verb),
                name=method.name,
                route=ARMADA_METHODS.get(method.name),
                request_of=functools.partial(_message, message_factory.GetMessageClass(method.input_type)),
                takes=method.input_type,
                gives=method.output_type,
                has_body=bool(rule.body),
                streams=method.server_streaming,
            )


def _message(kind: Any, given: object, from_path: Mapping[str, str], on_unknown: OnUnknown) -> object:
    message = as_message(kind, given, (), on_unknown)
    message.MergeFrom(as_message(kind, from_path, (), on_unknown))
    return message


def _report(path: str, name: str, kind: type) -> Endpoint:
    return Endpoint(
        verb="GET",
        path=path,
        name=name,
        route=service.CALLS[kind],
        request_of=lambda _, from_path, __: kind(*values.as_text_mapping(from_path, ()).values()),
        json_of=lambda answer: {"report": str(answer)},
    )


ENDPOINTS = (
    *_armadas(),
    _report("/v1/scheduling-report", "GetSchedulingReport", operator_calls.ReportScheduling),
    _report("/v1/queue/{queueName}/scheduler-report", "GetQueueReport", operator_calls.ReportQueue),
    _report("/v1/job/{jobId}/scheduler-report", "GetJobReport", calls.Why),
)
ROUTES = tuple(endpoint for endpoint in ENDPOINTS if endpoint.route)
