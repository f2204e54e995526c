"""The OpenAPI document, made from the table of routes and the messages' descriptors."""

import functools
import re
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor

import armada_py
from armada_py.server.web.go_json import PLAIN, Schema, fields_of, values_of
from armada_py.server.web.routes import ROUTES, Endpoint
from armada_py.server.web.streaming import MEDIA_TYPE

_TEXT = {"type": "string"}
_INTEGER = {"type": "integer", "format": "int32"}
_LONG = {"type": "integer", "format": "int64"}
_SCALARS: dict[int, Schema] = {
    FieldDescriptor.TYPE_STRING: _TEXT,
    FieldDescriptor.TYPE_BYTES: {"type": "string", "format": "byte"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
    FieldDescriptor.TYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.TYPE_INT32: _INTEGER,
    FieldDescriptor.TYPE_INT64: _LONG,
    FieldDescriptor.TYPE_UINT32: _LONG | {"minimum": 0},
    FieldDescriptor.TYPE_UINT64: _LONG | {"minimum": 0},
}


@functools.cache
def document() -> bytes:
    schemas = {
        "Error": _object(error=_TEXT, code=_INTEGER | {"description": "The gRPC status"}, message=_TEXT),
        "StreamError": _object(grpcCode=_INTEGER, httpCode=_INTEGER, httpStatus=_TEXT, message=_TEXT),
        "Report": _object(report=_TEXT),
    }
    paths: dict[str, Schema] = {}
    for endpoint in ROUTES:
        paths.setdefault(endpoint.path, {})[endpoint.verb.lower()] = _operation(endpoint, schemas)
    schemes = {name: {"type": "http", "scheme": name} for name in ("bearer", "basic")}
    whole = {
        "openapi": "3.0.3",
        "info": {"title": "armada-py", "version": armada_py.__version__},
        "security": [{name: []} for name in schemes],
        "paths": paths,
        "components": {"securitySchemes": schemes, "schemas": dict(sorted(schemas.items()))},
    }
    return msgspec.json.encode(whole) + b"\n"


def _operation(endpoint: Endpoint, schemas: dict[str, Schema]) -> Schema:
    answer = _message(endpoint.gives, schemas) if endpoint.gives else _reference("Report")
    success = _content("Success", answer)
    if endpoint.streams:
        line = _object(result=answer, error=_reference("StreamError"))
        success = _content("One object on each line. Only the last can be an error", line, MEDIA_TYPE)
    parameters = [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in endpoint.parameters]
    operation: Schema = {
        "operationId": endpoint.name,
        "summary": re.sub("(?<=.)(?=[A-Z])", " ", endpoint.name).capitalize(),
        "parameters": parameters,
        "responses": {"200": success, "default": _content("A refusal or a failure", _reference("Error"))},
    }
    if endpoint.has_body:
        operation["requestBody"] = _content("The request", _message(endpoint.takes, schemas)) | {"required": True}
    elif endpoint.takes:
        in_query = (field for field in fields_of(endpoint.takes) if field.name not in endpoint.parameters)
        parameters += ({"name": each.json_name, "in": "query", "schema": _field(each, schemas)} for each in in_query)
    return operation


def _message(descriptor: Any, schemas: dict[str, Schema]) -> Schema:
    """Adds what it refers to, to `schemas`."""
    name = descriptor.full_name
    if name in PLAIN:
        return PLAIN[name].schema
    if name not in schemas:
        schemas[name] = _object()  # Now, since a message may hold itself.
        schemas[name]["properties"] = {field.json_name: _field(field, schemas) for field in fields_of(descriptor)}
    return _reference(name)


def _field(field: Any, schemas: dict[str, Schema]) -> Schema:
    if entry := values_of(field):
        return {"type": "object", "additionalProperties": _field(entry, schemas)}
    if field.message_type:
        one = _message(field.message_type, schemas)
    elif enum := field.enum_type:
        numbers, names = [each.number for each in enum.values], [each.name for each in enum.values]
        meanings = ", ".join(f"{number} is {name}" for number, name in zip(numbers, names, strict=True))
        schemas[enum.full_name] = _INTEGER | {"enum": numbers, "x-enum-varnames": names, "description": meanings}
        one = _reference(enum.full_name)
    else:
        one = _SCALARS[field.type]
    return {"type": "array", "items": one} if field.is_repeated else one


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(description: str, schema: Schema, media_type: str = "application/json") -> Schema:
    return {"description": description, "content": {media_type: {"schema": schema}}}
