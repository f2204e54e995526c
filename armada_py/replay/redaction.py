"""A copy of a log that can go with a bug report: no commands, environments, names or free text, and the same decisions.

It works from a list of what to keep. Text and bytes in any other field, and fields that we do not know, are removed.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from armada_client.armada.submit_pb2 import Queue as Definition
from google.protobuf.message import DecodeError

from armada_py.events import EventSequence, pb
from armada_py.events.message import Message
from armada_py.policy.config import config_from
from armada_py.replay.aliases import Aliases
from armada_py.spec import pods, rules
from armada_py.spec.backends import Backend
from armada_py.spec.constraints import Selector
from armada_py.spec.deployments import STRATEGIES
from armada_py.spec.directives import PREFIX, TYPES, Staging, WorkflowState, capacity_text
from armada_py.spec.quantities import CPU, format_milli
from armada_py.spec.terms import Requirements, Terms, terms_of
from armada_py.state.states import Cause, JobState

_UNDECODABLE = b"\xff"
_VOCABULARY = {
    *Cause,
    *JobState,
    *rules.RETRY_CAUSES,
    "NoSchedule",
    "NoExecute",
    "PreferNoSchedule",
    *WorkflowState,
    *STRATEGIES,
    *TYPES,
}

_RULES = {
    "identifier": (
        *("job_id", "run_id", "preempted_job_id", "preempted_run_id", "preempting_job_id", "new_job_id", "old_job_id"),
        *("for_job_id", "array_id", "group_id", "GangSeat.gang", "Epoch.leader", "JobValidated.originals"),
        *("follows", "first_job_id", "created_by"),
        *("DeploymentRequested.id", "DeploymentPlanned.id", "DeploymentFinished.id"),
    ),
    "queue": ("queue", "QueueUpserted.name", "QueueUpserted.parent", "QueueDeleted.name"),
    "job_set": (
        "job_set_name",
        "ServiceApplied.name",
        "ServiceDeleted.name",
        "RoleReviewed.service",
        "DeploymentRequested.name",
    ),
    "store": ("StoreCreated.name", "StoreDestroyed.name"),
    "pool": ("pool", "pools"),
    "node": (
        *("executor_id", "node_id", "node_name", "Node.name", "Node.address", "host", "hosts", "Round.executors"),
        *("NodesChanged.gone", "JobOptions.node", "DeploymentPlanned.nodes"),
    ),
    "resource": ("capacity_milli", "others_milli"),
    "value": ("label_value", "Taint.value"),
    "label": ("Taint.key",),
    "opaque": (
        "user_id",
        "groups",
        "requestor",
        "deduplication_id",
        "instance",
        "owner",
        "role",
        "revision",
        "stable_revision",
    ),
    "word": (
        "failure_category",
        "Dependency.outcome",
        "retry_causes",
        "Taint.effect",
        "workflow_state",
        "strategy",
        "StoreCreated.type",
    ),
    "kept": ("first_run_id",),
    "labels": ("Node.labels",),
    "limits": ("QueueUpserted.limits", "quota"),
    "rates": ("full_at_ns",),
    "details": ("details",),
    "config": ("config_json",),
}
_RULE_OF = {field: rule for rule, fields in _RULES.items() for field in fields}
"""By a field's name, or its message's and its own."""


class Redactor:
    """Show it everything once, settle the aliases, and show it everything again."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.shape = functools.lru_cache(maxsize=4096)(self._shape)

    def settle(self) -> None:
        self.aliases.settle()
        self.shape.cache_clear()

    def message(self, message: Message) -> Message:
        try:
            sequence = EventSequence.FromString(message.payload)
        except DecodeError:
            return Message(message.partition, message.ordinal, _UNDECODABLE)
        sequence.DiscardUnknownFields()
        self.walk(sequence)
        if sequence.HasField("round"):
            sequence.round.redacted = True
        return Message(message.partition, message.ordinal, sequence.SerializeToString(deterministic=True))

    def walk(self, message: Any) -> None:
        if isinstance(message, pb.SubmitJob):
            return self._submit(message)
        for field, value, rule in _fields_of(message):
            if rule:
                _replace(message, field, value, self._rule(rule))
            elif field.message_type and not _is_map(field):
                for each in value if field.is_repeated else (value,):
                    self.walk(each)
            elif _is_text(field):
                message.ClearField(field.name)
        return None

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {self.aliases.label(key): self.aliases.value(labels[key]) for key in labels}

    def limits(self, limits: Mapping[str, str]) -> dict[str, str]:
        """An amount has digits in front, and anything else is as invalid as it was."""
        return {
            self.aliases.resource(name): text if text.strip()[:1] in "+.0123456789" else "?"
            for name, text in limits.items()
        }

    def rates(self, full_at_ns: Mapping[str, int]) -> dict[str, int]:
        parts = {key: key.partition("/") for key in full_at_ns}
        return {f"{rate}/{self.aliases.queue(queue)}": full_at_ns[key] for key, (rate, _, queue) in parts.items()}

    def details(self, details: bytes) -> bytes:
        """Of Armada's definition of a queue, only the limits bear on decisions."""
        aliases, kept = self.aliases, Definition()
        with contextlib.suppress(DecodeError):
            for name, limits in Definition.FromString(details).resource_limits_by_priority_class_name.items():
                copy = kept.resource_limits_by_priority_class_name[aliases.priority_class(name)]
                by_pool = limits.maximum_resource_fraction_by_pool
                pairs: list[tuple[Any, Any]] = [(limits, copy)]
                pairs += [
                    (by_pool[pool], copy.maximum_resource_fraction_by_pool[aliases.pool(pool)]) for pool in by_pool
                ]
                for source, target in pairs:
                    fractions = source.maximum_resource_fraction
                    target.maximum_resource_fraction.update(
                        {aliases.resource(each): fractions[each] for each in fractions}
                    )
        return kept.SerializeToString(deterministic=True)

    def config(self, config_json: str) -> str:
        aliases, config = self.aliases, msgspec.to_builtins(config_from(config_json))
        config["priority_classes"] = {
            aliases.priority_class(name): each | {"limits": self.limits(each["limits"])}
            for name, each in config["priority_classes"].items()
        }
        config["pools"] = {
            aliases.pool(name): pool
            | {"borrows_from": list(map(aliases.pool, pool["borrows_from"])), "floating": self.limits(pool["floating"])}
            for name, pool in config["pools"].items()
        }
        config["prices"] = {aliases.resource(name): price for name, price in config["prices"].items()}
        return msgspec.json.encode(config).decode()

    def word(self, text: str) -> str:
        return text if text in _VOCABULARY else self.aliases.opaque(text)

    def _rule(self, name: str) -> Callable[[Any], Any]:
        rule: Callable[[Any], Any] = (
            (lambda value: value) if name == "kept" else getattr(self, name, None) or getattr(self.aliases, name)
        )
        return rule

    def _submit(self, body: pb.SubmitJob) -> None:
        own = pb.SubmitJob(
            job_id=self.aliases.identifier(body.job_id), deduplication_id=self.aliases.opaque(body.deduplication_id)
        )
        if body.HasField("job_uuid"):
            own.job_uuid.CopyFrom(body.job_uuid)
        if body.HasField("array_index"):
            own.array_index = body.array_index
        for field in ("job_id", "job_uuid", "deduplication_id", "array_index"):
            body.ClearField(field)
        body.ParseFromString(self.shape(body.SerializeToString(deterministic=True)))
        body.MergeFrom(own)

    def _shape(self, shape: bytes) -> bytes:
        """A job that was invalid gets no pod, and so stays invalid."""
        submit, terms = pb.SubmitJob.FromString(shape), terms_of(shape)
        flags = {
            name: getattr(submit, name) for name in ("atMostOnce", "concurrencySafe", "preemptible", "isDuplicate")
        }
        kept = pb.SubmitJob(priority=submit.priority, lifetime=submit.lifetime, **flags)
        if terms.problem:
            return kept.SerializeToString(deterministic=True)
        kept.options.CopyFrom(submit.options)
        kept.options.DiscardUnknownFields()
        self.walk(kept.options)
        requirements = terms.requirements
        if requirements.has_steps or terms.node:
            self._keep_steps(kept.options, terms)
            requirements = _of_pod_alone(submit, requirements)
        annotations = kept.objectMeta.annotations
        if terms.fail_fast:
            annotations[rules.FAIL_FAST] = "true"
        if gang := terms.gang:
            annotations.update(
                {rules.GANG_ID: self.aliases.identifier(gang.name), rules.GANG_CARDINALITY: str(gang.size)}
            )
            annotations[rules.GANG_UNIFORMITY] = self.aliases.label(gang.uniformity_label)
        kept.mainObject.pod_spec.pod_spec = self._pod(requirements).SerializeToString(deterministic=True)
        return kept.SerializeToString(deterministic=True)

    def _keep_steps(self, options: pb.JobOptions, terms: Terms) -> None:
        """What bears on decisions: that there are steps, and the storage."""
        if terms.requirements.has_steps:
            options.ports.append("port")
        if options.replica.HasField("health"):
            options.replica.health.port = "port"
        staging, store = terms.staging or Staging(), self.aliases.store
        for command, volumes in (("jobdw", staging.scratch), ("create_persistent", staging.creates)):
            for name, storage_type, size_bytes in volumes:
                capacity = f" capacity={capacity_text(size_bytes)}" * bool(size_bytes)
                options.directives.append(f"{PREFIX} {command} type={storage_type} name={store(name)}{capacity}")
        for command, names in (("persistentdw", staging.uses), ("destroy_persistent", staging.destroys)):
            options.directives.extend(f"{PREFIX} {command} name={store(name)}" for name in names)

    def _pod(self, requirements: Any) -> Any:
        aliases, constraints = self.aliases, requirements.constraints
        pod = pods.pod_class()(
            priorityClassName=aliases.priority_class(requirements.priority_class),
            activeDeadlineSeconds=requirements.timeout_s,
        )
        image = None if constraints.backend is Backend.PROCESSES else "image"
        requests = pod.containers.add(name="main", image=image).resources.requests
        for resource, milli in ({CPU: 0} | dict(requirements.resources)).items():
            requests[aliases.resource(resource)].string = format_milli(resource, milli)
        for key, value, effect in constraints.tolerations:
            operator = "Exists" if value is None else "Equal"
            pod.tolerations.add(
                key=aliases.label(key),
                operator=operator,
                value=aliases.value(value or ""),
                effect=effect and self.word(effect),
            )
        # What every node must match goes into each alternative. An empty alternative matches no node.
        terms = pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
        alternatives = [each and (*constraints.required, *each) for each in constraints.alternatives]
        for selectors in alternatives or filter(None, [constraints.required]):
            terms.add(matchExpressions=map(self._selector, selectors))
        return pod

    def _selector(self, selector: Selector) -> dict[str, Any]:
        values = list(map(self.aliases.value, selector.values))
        return {"key": self.aliases.label(selector.key), "operator": selector.operator, "values": values}


def _of_pod_alone(submit: pb.SubmitJob, requirements: Requirements) -> Requirements:
    """Less what its directives and its node add, which they will add again."""
    submit.options.ClearField("directives")
    submit.options.ClearField("node")
    bare = terms_of(submit.SerializeToString()).requirements
    return msgspec.structs.replace(
        bare, constraints=bare.constraints._replace(backend=requirements.constraints.backend)
    )


def remove_free_text(message: Any) -> None:
    """From decisions that were made on a redacted log, so that they compare with those that were redacted."""
    for field, value, rule in () if isinstance(message, pb.SubmitJob) else _fields_of(message):
        if not rule and field.message_type and not _is_map(field):
            for each in value if field.is_repeated else (value,):
                remove_free_text(each)
        elif not rule and _is_text(field):
            message.ClearField(field.name)


def _fields_of(message: Any) -> Iterator[tuple[Any, Any, str | None]]:
    for field, value in message.ListFields():
        rule = _RULE_OF.get(f"{message.DESCRIPTOR.name}.{field.name}") or _RULE_OF.get(field.name)
        yield field, value, rule


def _replace(message: Any, field: Any, value: Any, rule: Callable[[Any], Any]) -> None:
    if _is_map(field):
        is_whole = getattr(rule, "__name__", "") in ("labels", "limits", "rates")
        pairs = dict(value)
        renamed = (
            rule(pairs)
            if is_whole
            else {rule(key): rule(each) if isinstance(each, str) else each for key, each in pairs.items()}
        )
        value.clear()
        value.update(renamed)
    elif field.is_repeated:
        value[:] = list(map(rule, value))
    else:
        setattr(message, field.name, rule(value))


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _is_text(field: Any) -> bool:
    return field.type in (field.TYPE_STRING, field.TYPE_BYTES) or _is_map(field)
