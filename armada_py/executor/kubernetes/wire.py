"""The API server's protobuf encoding. A pod spec goes out in it as it came in, with fields that we do not know."""

from typing import Any, NamedTuple
from urllib.parse import quote

from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.k8s.io.api.networking.v1 import generated_pb2 as networking
from armada_client.k8s.io.apimachinery.pkg.runtime.generated_pb2 import Unknown
from google.protobuf.message import DecodeError

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"


class Kind(NamedTuple):
    name: str
    plural: str
    version: str
    one: Any
    many: Any
    """The classes of an object and of a list of them."""

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.version}" if "/" in self.version else f"/api/{self.version}"
        steps = [*(("namespaces", namespace) if namespace else ()), self.plural, *((name,) if name else ())]
        return "/".join([root, *(quote(step, safe="") for step in steps)])


POD = Kind("Pod", "pods", "v1", core.Pod, core.PodList)
NODE = Kind("Node", "nodes", "v1", core.Node, core.NodeList)
NAMESPACE = Kind("Namespace", "namespaces", "v1", core.Namespace, core.NamespaceList)
EVENT = Kind("Event", "events", "v1", core.Event, core.EventList)
SERVICE = Kind("Service", "services", "v1", core.Service, core.ServiceList)
CONFIG_MAP = Kind("ConfigMap", "configmaps", "v1", core.ConfigMap, core.ConfigMapList)
INGRESS = Kind("Ingress", "ingresses", "networking.k8s.io/v1", networking.Ingress, networking.IngressList)


def encode(version: str, kind: str, message: Any) -> bytes:
    envelope = Unknown(raw=message.SerializeToString())
    envelope.typeMeta.apiVersion, envelope.typeMeta.kind = version, kind
    return _MAGIC + envelope.SerializeToString()


def decode(cls: Any, data: bytes) -> Any:
    if not data.startswith(_MAGIC):
        raise DecodeError("the answer is not that of a Kubernetes API server")
    return cls.FromString(Unknown.FromString(data[len(_MAGIC) :]).raw)
