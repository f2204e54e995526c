"""Settings: from a config file, then the environment, then flags, each laid over the one before."""

import os
from collections.abc import Mapping
from typing import Any

from armada_py.api.overrides import Override, from_environment, misspelt_variables, overridden
from armada_py.cli.printing import remark
from armada_py.errors import InvalidInputError
from armada_py.server.settings import Settings
from armada_py.spec.fields import Where

_EXECUTOR_FLAGS = ("cpus", "memory", "gpus", "name", "pool", "address")
_FLAG_PATHS: dict[str, Where] = {
    "pulsar_admin": ("pulsar", "admin"),
    "kubernetes": ("kubernetes", "enabled"),
    "resource": ("executor", "resources"),
    "label": ("executor", "labels"),
    "taint": ("executor", "taints"),
    **{flag: ("executor", flag) for flag in _EXECUTOR_FLAGS},
}
"""Every other flag has the name of its setting."""


def settings_from(config: str | None, flags: Mapping[str, Any]) -> Settings:
    """A flag that is None was not given."""
    config = os.environ.get("ARMADA_CONFIG") or None if config is None else config
    settings = Settings() if config is None else _from_file(config)
    for warning in misspelt_variables(Settings):
        remark(f"warning: {warning}")
    variables = from_environment(Settings)
    if os.environ.get("ARMADA_PORT", "").startswith("tcp://"):
        del variables["port",]  # Kubernetes sets this in every pod, wherever a Service is named `armada`.
    given = {_FLAG_PATHS.get(flag, (flag,)): _flag(flag, value) for flag, value in flags.items() if value is not None}
    kept = {path: variable for path, variable in variables.items() if path not in given or given[path].adds}
    return overridden(overridden(settings, kept), given)


def _flag(name: str, value: Any) -> Override:
    return Override(f"--{name.replace('_', '-')}", value, adds=isinstance(value, dict))


def _from_file(path: str) -> Settings:
    from armada_py.spec.document import load_settings

    settings, unknown_keys = load_settings(path, Settings)
    if unknown_keys:  # Unlike a job file's. With `log` misspelt, a daemon would quietly start a cluster of its own.
        raise InvalidInputError(unknown_keys[0].replace("unknown key, ignored", "unknown key"))
    if settings == Settings():  # As when a template or a copy has failed.
        remark(f"warning: {path} changes no setting")
    return settings
