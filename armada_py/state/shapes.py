"""A job's spec, kept as small as it can be: equal ones are one object, and like ones share most of their bytes."""

import functools

import msgspec

from armada_py.spec import stencils
from armada_py.spec.stencils import Stencil
from armada_py.spec.terms import Terms


class _Common(msgspec.Struct, frozen=True, gc=False):
    at_most_once: bool
    concurrency_safe: bool
    terms: Terms | None = None
    stencil: Stencil | None = None


@functools.lru_cache(maxsize=8192)
def _common(at_most_once: bool, concurrency_safe: bool, known: Stencil | Terms | None) -> _Common:
    if isinstance(known, Stencil):
        return _Common(at_most_once, concurrency_safe, known.terms, known)
    return _Common(at_most_once, concurrency_safe, known)


class Shape:
    """All of a `SubmitJob` but its ids, serialised. Equal jobs share one."""

    __slots__ = ("_common", "_own")

    def __init__(self, data: bytes, at_most_once: bool, concurrency_safe: bool) -> None:
        self._common = _common(at_most_once, concurrency_safe, None)
        self._own: bytes | int = data
        """The bytes, or their difference from a stencil."""

    @property
    def data(self) -> bytes:
        if isinstance(own := self._own, bytes):
            return own
        assert self._common.stencil
        return self._common.stencil.filled(own)

    @property
    def terms(self) -> Terms:
        """What the job asks of the scheduler. The fold itself never needs it, so it never decodes a pod spec."""
        return self._common.terms or self._read_terms()

    @property
    def at_most_once(self) -> bool:
        return self._common.at_most_once

    @property
    def concurrency_safe(self) -> bool:
        return self._common.concurrency_safe

    @property
    def outlives_lease(self) -> bool:
        """Whether a run may go on through any outage, because no second run could do harm or ever be leased."""
        return self.at_most_once or self.concurrency_safe

    def _read_terms(self) -> Terms:
        common, found = self._common, stencils.match(self.data)
        known, own = (found, self._own) if isinstance(found, Terms) else found
        self._common = common = _common(common.at_most_once, common.concurrency_safe, known)
        self._own = own
        assert common.terms
        return common.terms
