"""A server as its callers meet it, with any `authorization` header."""

import base64
import contextlib
import http.client
import re

import grpc
import msgspec
from armada_client.armada import submit_pb2

from armada_py import Client
from armada_py.api import calls, token_calls
from armada_py.api.armada_queues import put_request
from armada_py.api.statuses import error_for
from tests.server.stock import channel_to


def basic(user, password):
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


class Door:
    def __init__(self, server, channel):
        self.server = server
        self.channel = channel
        self.owner = f"Bearer {server.token}"
        self.secrets = [server.token]

    def open(self, path, data, header):
        """On the wire, one answer is a stream of one."""
        metadata = [("authorization", header)] if header else []
        return self.channel.unary_stream(path)(data, metadata=metadata, timeout=60)

    def answers(self, request, header):
        kind = type(request)
        try:
            for data in self.open(f"/{calls.SERVICE}/{kind.__name__}", msgspec.msgpack.encode(request), header):
                yield msgspec.msgpack.decode(data, type=calls.answer_type(kind))
        except grpc.RpcError as error:
            raise error_for(error.code(), error.details()) from None

    def ask(self, request, header=None):
        [answer] = self.answers(request, self.owner if header is None else header)
        return answer

    def who(self, header):
        return self.ask(token_calls.WhoAmI(), header)

    def token(self, name, **fields):
        """Makes one, and gives its header."""
        self.secrets.append(token := token_calls.new_token())
        self.ask(token_calls.CreateToken(name, token_calls.digest_of(token), **fields))
        return f"Bearer {token}"

    def queue(self, name, **verbs_by_user):
        permissions = [
            {"subjects": [{"kind": "User", "name": user}], "verbs": verbs.split()}
            for user, verbs in verbs_by_user.items()
        ]
        self.ask(put_request(submit_pb2.Queue(name=name, priority_factor=1, permissions=permissions)))

    def client(self, header):
        return Client(self.server.url, token=header)

    def http(self, verb, path, header, body=None):
        return contextlib.closing(self._sent(verb, path, header, body).getresponse())

    def _sent(self, verb, path, header, body):
        connection = http.client.HTTPConnection(re.search(r"http://([^)]+)", self.server.ready_line)[1], timeout=60)
        connection.request(verb, path, body, {"Connection": "close"} | ({"Authorization": header} if header else {}))
        return connection


@contextlib.contextmanager
def door_of(server):
    with channel_to(server) as channel:
        yield Door(server, channel)
