"""Shapes that differ only in their words, as those of a parameter sweep do.

Such shapes have the same terms, and are mostly the same bytes. One of them serves as a stencil, with a hole for each
byte of a word. Read as one long number, another shape is matched against it in a twentieth of the time that decoding
and checking would take, and is then kept as its difference alone.
"""

import collections

from armada_py.events import pb
from armada_py.spec import pods, rules
from armada_py.spec.terms import Terms, terms_of

_MAX_SHAPE_BYTES = 4096
_MAX_SIZES = 512
_STENCILS_PER_SIZE = 4
_MISSES_PER_STENCIL = 8
"""Cutting one costs as much as two misses, and in some workloads none is ever of use."""
_SHIFT_BITS = (8 * _MAX_SHAPE_BYTES).bit_length()

_stencils: dict[int, tuple["Stencil", ...]] = {}
_misses = collections.Counter[int]()
"""Both by the size of the shape. They are caches, and change no result."""


class Stencil:
    """Its holes take any ASCII but NUL, which is all valid text. No length can change, so no field can move."""

    __slots__ = ("_nuls", "_number", "_size", "_solid", "terms")

    def __init__(self, shape: bytes, terms: Terms, holes: int) -> None:
        self.terms = terms
        self._number, self._size, self._nuls = int.from_bytes(shape), len(shape), shape.count(0)
        self._solid = (1 << 8 * len(shape)) - 1 - holes

    def difference(self, shape: bytes) -> int | None:
        """For a shape of its size that fits: the bits that differ, and below them how far these were shifted."""
        bits = int.from_bytes(shape) ^ self._number
        if bits & self._solid or shape.count(0) != self._nuls:
            return None
        shift = ((bits & -bits) >> 1).bit_length()
        return bits >> shift << _SHIFT_BITS | shift

    def filled(self, difference: int) -> bytes:
        bits, shift = divmod(difference, 1 << _SHIFT_BITS)
        return (self._number ^ bits << shift).to_bytes(self._size)


def match(shape: bytes) -> tuple[Stencil, int] | Terms:
    """A stencil that the shape fits, with its difference; or else only its terms."""
    size = len(shape)
    for stencil in _stencils.get(size, ()):
        if (difference := stencil.difference(shape)) is not None:
            return stencil, difference
    terms = terms_of(shape)
    if size <= _MAX_SHAPE_BYTES and not terms.problem:
        if len(_misses) >= _MAX_SIZES:
            _misses.clear()
            _stencils.clear()
        _misses[size] += 1
        if _misses[size] % _MISSES_PER_STENCIL == 2 and (cut := _cut(shape, terms)):
            _stencils[size] = (cut, *_stencils.get(size, ()))[:_STENCILS_PER_SIZE]
    return terms


def _cut(shape: bytes, terms: Terms) -> Stencil | None:
    """There is none if the shape is not written as we would write it, or its terms depend on its words."""
    one, other = _respelt(shape, "b"), _respelt(shape, "c")  # These letters differ in their lowest bit alone.
    stencil = Stencil(shape, terms, (int.from_bytes(one) ^ int.from_bytes(other)) * 0x7F)
    return (
        stencil if len(one) == len(shape) and stencil.difference(one) is not None and terms_of(one) == terms else None
    )


def _respelt(shape: bytes, letter: str) -> bytes:
    def respelt(word: str) -> str:
        return letter * len(word) if word.isascii() else word

    submit = pb.SubmitJob.FromString(shape)
    pod, meta = pods.pod_in(submit), submit.objectMeta
    for container, _ in rules.containers_in(pod):
        for words in (container.command, container.args):
            words[:] = map(respelt, words[:])
        for variable in container.env:
            if variable.value:
                variable.value = respelt(variable.value)
        if container.workingDir:
            container.workingDir = respelt(container.workingDir)
    submit.mainObject.pod_spec.pod_spec = pod.SerializeToString(deterministic=True)
    if meta.name:
        meta.name = respelt(meta.name)
    for key in sorted(meta.labels):
        meta.labels[key] = respelt(meta.labels[key])
    if submit.options.array_item:
        submit.options.array_item = respelt(submit.options.array_item)
    return submit.SerializeToString(deterministic=True)
