"""The environment variables that tell a run who it is, whatever runs it."""

from armada_py.api.executor_calls import Lease
from armada_py.events import ids, pb
from armada_py.spec.program import Program
from armada_py.state.gangs import meeting_port
from armada_py.state.model import Seat

LOOPBACK = "127.0.0.1"


def variables_of(lease: Lease, program: Program) -> dict[str, str]:
    """A job's own values win over these, as in Armada."""
    variables = {
        "ARMADA_JOB_ID": lease.job_id,
        "ARMADA_QUEUE": lease.queue,
        "ARMADA_JOB_SET_ID": lease.job_set,
        "ARMADA_ATTEMPT": str(lease.attempt),
        "ARMADA_ARRAY_INDEX": str(lease.array_index),
    }
    if program.array_item is not None:
        variables["ARMADA_ARRAY_ITEM"] = program.array_item
    return variables | _gang_variables(lease, program) if program.gang_id else variables


def _gang_variables(lease: Lease, program: Program) -> dict[str, str]:
    """A gang of one gets them too, so that one script serves for any size."""
    seat, meeting = lease.seat or Seat("", 0, 1), pb.Rendezvous.FromString(lease.rendezvous)
    if not meeting.port:
        meeting.one_node, meeting.port = (
            True,
            meeting_port(ids.uuid_number(lease.run_id) if ids.is_run_id(lease.run_id) else 0),
        )
    # A laptop's own name often does not resolve.
    hosts = [LOOPBACK] * seat.size if meeting.one_node else meeting.hosts
    variables = {
        "ARMADA_GANG_ID": program.gang_id,
        "ARMADA_GANG_CARDINALITY": str(seat.size),
        "ARMADA_GANG_RANK": str(seat.rank),
        "ARMADA_GANG_LEADER": LOOPBACK if meeting.one_node else meeting.host,
        "ARMADA_GANG_PORT": str(meeting.port),
    }
    if not seat.rank:
        variables["ARMADA_GANG_HOSTS"] = ",".join(hosts)
    if program.uniformity_label and lease.seat:
        variables["ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME"] = program.uniformity_label
        variables["ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE"] = meeting.label_value
    return variables
