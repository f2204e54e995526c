"""cloudpickle, but tracebacks can show their lines, and a class that goes to a job comes back as itself."""

import io
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import cloudpickle

_Place = tuple[str, str, int, int]
"""A file, a function, its first line and the line that it had reached."""

_sent: dict[int, type] = {}
"""In a submitter, the classes that have gone by value. Each is kept, since a result may refer to it at any time."""
_received: dict[int, tuple[int, type]] = {}
"""In a job, each of those by its id here, with its id in the submitter."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BinaryIO, *, is_outcome: bool) -> None:
        super().__init__(file)
        self.classes: list[type] = []
        self._returning = _received if is_outcome else {}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:  # Without its file's name, a traceback could not show its lines.
            return _code_from, (value.co_filename, *self.dispatch_table[types.CodeType](value))
        if type(value) is types.TracebackType:
            return _traceback_from, (list(_places_in(value)),)
        if id(value) in self._returning:  # By value, it would overwrite the attributes of the submitter's own class.
            return _sent_class, (self._returning[id(value)][0],)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type):
            self.classes.append(value)
        return reduced


def dump_input(value: object) -> bytes:
    """Two pickles with one memo: the value, and the classes in it by their ids."""
    pickler = _Pickler(file := io.BytesIO(), is_outcome=False)
    pickler.dump(value)
    classes = {id(each): each for each in pickler.classes}
    pickler.dump(classes)
    _sent.update(classes)
    return file.getvalue()


def load_input(file: BinaryIO) -> Any:
    unpickler = pickle.Unpickler(file)
    value = unpickler.load()
    _received.update({id(each): (number, each) for number, each in unpickler.load().items()})
    return value


def dump_outcome(value: object) -> bytes:
    _Pickler(file := io.BytesIO(), is_outcome=True).dump(value)
    return file.getvalue()


def _sent_class(number: int) -> type:
    return _sent[number]


def _code_from(filename: str, make: Callable[..., types.CodeType], args: tuple[Any, ...]) -> types.CodeType:
    return make(*args).replace(co_filename=filename)


def _places_in(traceback: types.TracebackType | None) -> Iterator[_Place]:
    while traceback:
        code = traceback.tb_frame.f_code
        yield code.co_filename, code.co_name, code.co_firstlineno, traceback.tb_lineno or code.co_firstlineno
        traceback = traceback.tb_next


def _traceback_from(places: list[_Place]) -> types.TracebackType | None:
    """Only running code makes a frame. tblib's own lose their first line, so a notebook marks the wrong one."""
    import ast

    traceback = None
    for filename, name, first_line, line in reversed(places):
        # With no columns, nothing in the line is underlined.
        at: dict[str, Any] = dict.fromkeys(("lineno", "end_lineno"), max(line - first_line, 0) + 1)
        at |= dict.fromkeys(("col_offset", "end_col_offset"), -1)
        code = compile(ast.Expression(ast.Call(ast.Name("here", ast.Load(), **at), [], [], **at)), filename, "eval")
        frame = eval(code.replace(co_name=name, co_firstlineno=first_line), {"here": sys._getframe})
        traceback = types.TracebackType(traceback, frame, frame.f_lasti, line)
    return traceback
