"""Where the API server is and who we are to it, from a kubeconfig or else from the pod that we run in."""

import os
import ssl
from pathlib import Path
from typing import Any

import msgspec
import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config

from armada_py.errors import InvalidInputError
from armada_py.text import quoted


class Access(msgspec.Struct, frozen=True):
    url: str
    authorization: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None


async def find_access(context: str | None) -> Access:
    """Tokens expire and are replaced, so this is called again and again."""
    paths = _kubeconfigs()
    source = f"the kubeconfig {paths}" if paths else "this pod's service account"
    found: Any = Configuration()
    try:
        if paths:
            await _load(paths, context, found)
        else:
            load_incluster_config(found, try_refresh_token=False)
        tls = _tls(found)
    except Exception as error:  # The loader passes on whatever YAML, a missing key or a credential plugin raises.
        raise InvalidInputError(f"cannot use {source}: {' '.join(str(error).split()) or 'it is not valid'}") from None
    url = found.host if "://" in found.host else f"https://{found.host}"
    return Access(url.rstrip("/"), found.api_key.get("BearerToken", ""), tls, found.tls_server_name, found.proxy)


async def _load(paths: str, context: str | None, found: Any) -> None:
    """Left to itself, the loader takes the last file's current context, where kubectl takes the first's."""
    configs = _read(paths)
    context = context or next((each["current-context"] for each in configs.values() if each.get("current-context")), "")
    if not context:
        raise InvalidInputError("it has no current context. Name one in the setting kubernetes.context")
    loader: Any = await load_kube_config(os.pathsep.join(configs), context, found, persist_config=False)
    name = loader.current_context["context"].get("user")
    users = [each["user"] for config in configs.values() for each in config.get("users") or () if each["name"] == name]
    if users and any(value and key.split("-")[0] == "as" for key, value in (users[0] or {}).items()):
        # The loader passes over that, which would leave us with all the rights of the user itself.
        raise InvalidInputError(f"user {quoted(name)} acts as another, which is not supported. Use that one's token")


def _read(paths: str) -> dict[str, Any]:
    """By path. As for kubectl, a file that is missing or empty adds nothing."""
    configs = {}
    for path in filter(Path.is_file, (Path(each).expanduser() for each in paths.split(os.pathsep))):
        with path.open("rb") as file:
            config = yaml.safe_load(file)
        if isinstance(config, dict):
            configs[str(path)] = config
        elif config is not None:
            raise InvalidInputError(f"{path} does not hold a mapping")
    return configs


def _kubeconfigs() -> str:
    """Empty inside a pod that has none."""
    named = os.environ.get("KUBECONFIG")
    paths = named or str(Path.home() / ".kube/config")
    if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        return paths
    if named or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise InvalidInputError(f"there is no kubeconfig at {paths}. Name one in KUBECONFIG, or run this in a pod")
    return ""


def _tls(found: Any) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many clusters' authorities lack an extension that this demands.
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
