"""The services, ingresses and config maps that go with a pod, and last as long as it does."""

import itertools
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from armada_client.armada.submit_pb2 import Headless, IngressConfig, ServiceConfig

from armada_py.api.executor_calls import Lease
from armada_py.executor.kubernetes import naming
from armada_py.executor.kubernetes.api import Api, RefusedError
from armada_py.executor.kubernetes.pod import submit_in
from armada_py.executor.kubernetes.wire import CONFIG_MAP, INGRESS, POD, SERVICE, Kind
from armada_py.spec.kubernetes import KubernetesSettings

Objects = list[tuple[Kind, Any]]

_KINDS = {kind.name: kind for kind in (SERVICE, INGRESS, CONFIG_MAP)}
_NO_ADDRESS = "None"


def objects_for(lease: Lease, pod: Any, settings: KubernetesSettings) -> Objects:
    """The pod is changed to name them. They are all in its namespace, and their services lead only to it."""
    submit, name = submit_in(lease.shape), pod.metadata.name
    objects = [*_configured(submit.options, pod, settings), *_given(submit.objects, pod)]
    if lease.seat:
        member = SERVICE.one(spec={"clusterIP": _NO_ADDRESS, "publishNotReadyAddresses": True})
        member.metadata.name = naming.member_name(lease.seat.gang, lease.seat.rank)
        objects.append((SERVICE, member))
    numbers = {kind: itertools.count() for kind in _KINDS.values()} if objects else {}
    for kind, each in objects:
        meta, number = each.metadata, next(numbers[kind])
        meta.name, meta.namespace = meta.name or f"{name}-{kind.name.lower()}-{number}", pod.metadata.namespace
        meta.labels.update(pod.metadata.labels)
        if kind is SERVICE:
            each.spec.selector.clear()
            each.spec.selector.update({naming.JOB_LABEL: lease.job_id})
    if objects:
        names = ",".join(f"{kind.name}/{each.metadata.name}" for kind, each in objects)
        pod.metadata.annotations[naming.OBJECTS_ANNOTATION] = names
    return objects


async def create_objects(api: Api, objects: Objects, pod: Any) -> Objects:
    """Returns them as they are stored. Those that were made for this pod before count as made."""
    made = []
    for kind, each in objects:
        meta = each.metadata
        meta.ClearField("ownerReferences")
        meta.ownerReferences.add(apiVersion=POD.version, kind=POD.name, name=pod.metadata.name, uid=pod.metadata.uid)
        try:
            stored = await _of_pod(api, kind, meta.name, pod) or await api.create(kind, each)
        except RefusedError as error:
            if error.status != HTTPStatus.CONFLICT or not (stored := await _of_pod(api, kind, meta.name, pod)):
                raise
        made.append((kind, stored))
    return made


async def remove_objects(api: Api, pod: Any) -> None:
    """The garbage collector would too, but a job's next run needs their names sooner than that."""
    for entry in pod.metadata.annotations.get(naming.OBJECTS_ANNOTATION, "").split(","):
        kind_name, _, name = entry.partition("/")
        if (kind := _KINDS.get(kind_name)) and (stored := await _of_pod(api, kind, name, pod)):
            await api.delete(kind, stored.metadata)


def addresses_of(objects: Objects, pod: Any) -> dict[int, str]:
    """For each port of the pod that can be reached from outside the cluster, where."""
    ports = (port for kind, each in objects if kind is SERVICE for port in each.spec.ports)
    addresses = {port.port: f"{pod.status.hostIP}:{port.nodePort}" for port in ports if port.nodePort}
    for rule in (rule for kind, each in objects if kind is INGRESS for rule in each.spec.rules):
        addresses |= {path.backend.service.port.number: rule.host for path in rule.ingressRuleValue.http.paths}
    return addresses


async def _of_pod(api: Api, kind: Kind, name: str, pod: Any) -> Any:
    stored = await api.get(kind, pod.metadata.namespace, name)
    return stored if stored and any(each.uid == pod.metadata.uid for each in stored.metadata.ownerReferences) else None


def _configured(options: Any, pod: Any, settings: KubernetesSettings) -> Iterator[tuple[Kind, Any]]:
    """From the `services` and `ingress` of Armada's API. An ingress has a service of its own."""
    for config in map(ServiceConfig.FromString, options.services):
        service = _service(pod, config.name, config.ports)
        service.spec.type = "ClusterIP" if config.type == Headless else "NodePort"
        service.spec.clusterIP = _NO_ADDRESS * (config.type == Headless)
        yield SERVICE, service
    for number, ingress in enumerate(map(IngressConfig.FromString, options.ingress), len(options.services)):
        service = _service(pod, f"{pod.metadata.name}-service-{number}", ingress.ports)
        service.spec.clusterIP = _NO_ADDRESS * (not ingress.use_clusterIP)
        yield SERVICE, service
        yield INGRESS, _ingress(pod, service, ingress, settings)


def _service(pod: Any, name: str, numbers: Any) -> Any:
    declared = {port.containerPort: (each.name, port.protocol) for each in pod.spec.containers for port in each.ports}
    service = SERVICE.one(metadata={"name": name})
    for number in dict.fromkeys(numbers):
        container, protocol = declared.get(number, (pod.spec.containers[0].name, ""))
        service.spec.ports.add(name=f"{container}-{number}", port=min(number, 1 << 16), protocol=protocol)
    return service


def _ingress(pod: Any, service: Any, config: Any, settings: KubernetesSettings) -> Any:
    ingress, namespace = INGRESS.one(), pod.metadata.namespace
    ingress.metadata.annotations.update(config.annotations)
    if settings.ingress_class:
        ingress.spec.ingressClassName = settings.ingress_class
    for port in service.spec.ports:
        rule = ingress.spec.rules.add(host=f"{port.name}-{pod.metadata.name}.{namespace}.{settings.ingress_domain}")
        backend = {"service": {"name": service.metadata.name, "port": {"number": port.port}}}
        rule.ingressRuleValue.http.paths.add(path="/", pathType="Prefix", backend=backend)
    if config.tls_enabled:
        secret = config.cert_name or f"{namespace}-ingress-tls-certificate"
        ingress.spec.tls.add(hosts=[rule.host for rule in ingress.spec.rules], secretName=secret)
    return ingress


def _given(objects: Any, pod: Any) -> Iterator[tuple[Kind, Any]]:
    """From the objects of a submit on the log."""
    for given in objects:
        match given.WhichOneof("object"):
            case "service":
                kind, each = SERVICE, SERVICE.one()
                each.spec.MergeFromString(given.service)
            case "ingress":
                kind, each = INGRESS, INGRESS.one()
                each.spec.MergeFromString(given.ingress)
            case "configMap":
                kind, each = CONFIG_MAP, CONFIG_MAP.one.FromString(given.configMap)
            case _:
                continue
        meta = each.metadata
        meta.name = given.objectMeta.name or meta.name
        meta.labels.update(given.objectMeta.labels)
        meta.annotations.update(given.objectMeta.annotations)
        if meta.generateName and not meta.name:
            meta.name = f"{pod.metadata.name}-{meta.generateName}"
            _repoint(pod.spec, meta.generateName, meta.name)
        meta.ClearField("generateName")
        yield kind, each


def _repoint(message: Any, old: str, new: str) -> None:
    """Wherever a volume or a variable names the config map."""
    if message.DESCRIPTOR.name.startswith("ConfigMap") and message.localObjectReference.name == old:
        message.localObjectReference.name = new
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for each in value if field.is_repeated else (value,):
                _repoint(each, old, new)
