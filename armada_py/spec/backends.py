"""Which kind of executor can run a job: one that starts processes, or one that makes Kubernetes pods."""

from collections.abc import Callable
from enum import IntEnum

from armada_py.events import pb

FUNCTION_INPUTS = "armada-py/inputs"


class Backend(IntEnum):
    EITHER = 0
    """For a pod spec whose containers all have images. See `settled`."""
    PROCESSES = 1
    PODS = 2


_ONLY_FOR_PROCESSES: dict[str, Callable[[pb.SubmitJob], object]] = {
    "a function": lambda submit: FUNCTION_INPUTS in submit.objectMeta.annotations,
    "hooks": lambda submit: submit.options.after_start or submit.options.before_stop,
    "directives": lambda submit: submit.options.directives,
    "ports": lambda submit: submit.options.ports,
    "a place in a service": lambda submit: submit.options.HasField("replica"),
}
"""What a pod cannot do, each with the words for it and the test for whether a job asks for it."""


def only_for_processes(submit: pb.SubmitJob) -> str:
    """The first thing that the job asks for and a pod cannot do, if there is one."""
    return next((words for words, is_asked_for in _ONLY_FOR_PROCESSES.items() if is_asked_for(submit)), "")


def backend_of(submit: pb.SubmitJob) -> Backend:
    """For a job whose containers all have images. Any other runs as processes."""
    if only_for_processes(submit):
        return Backend.PROCESSES
    return Backend.PODS if submit.options.short_form_image else Backend.EITHER


def settled(backend: Backend, *, has_kubernetes: bool) -> Backend:
    """Processes stand in for a pod spec only in a cluster with no Kubernetes executor, as they ignore its images."""
    return backend or (Backend.PODS if has_kubernetes else Backend.PROCESSES)


def objection_to(backend: Backend, *, is_kubernetes: bool) -> str:
    """What rules out a node of such an executor, to follow "3 nodes", or "" if nothing does."""
    if is_kubernetes:
        return "in Kubernetes (the job has no image, or needs processes)" * (backend is Backend.PROCESSES)
    return "outside Kubernetes (the job has an image)" * (backend is Backend.PODS)
