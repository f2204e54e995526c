"""Jobs that the policy cannot tell apart but by their ids, so that what holds for one need not be worked out for all.

A large submit is mostly of such jobs. Any field or term that is not named here keeps jobs apart, a new one too.
"""

import itertools
import operator
from collections.abc import Iterable, Iterator

from msgspec.structs import astuple

from armada_py.spec.terms import Terms
from armada_py.state.model import Job

_OWN_FIELDS = ("id", "shape", "array_index")
_common = operator.itemgetter(*(at for at, name in enumerate(Job.__struct_fields__) if name not in _OWN_FIELDS))


def cohorts_of(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """The jobs in their order, with neighbours together if they are alike and none has a tie to anything else."""
    for _, alike in itertools.groupby(jobs, _likeness):
        cohort = list(alike)
        if len(cohort) == 1 or is_plain(cohort[0]):
            yield cohort
        else:
            yield from ([job] for job in cohort)


def _likeness(job: Job) -> object:
    return job if job.runs or job.client_id else (job.shape.terms, _common(astuple(job)))


def is_plain(job: Job) -> bool:
    """Whether, once it is accepted, it waits for nothing but its turn."""
    terms = job.shape.terms
    is_tied = job.seat or job.reservation or job.not_before_ns
    return not is_tied and terms == Terms(terms.requirements, fail_fast=terms.fail_fast, retries=terms.retries)
