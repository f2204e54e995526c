"""Settings: from a config file, then the environment, then flags, each laid over the one before."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from armada_py.cli.printing import remark
from armada_py.errors import InvalidInputError
from armada_py.server.settings import Settings
from armada_py.spec.environment import with_environment


def settings_from(
    config: str | None, flags: Mapping[str, Any], executor_flags: Mapping[str, Any] | None = None
) -> Settings:
    """A flag that is None was not given."""
    settings = Settings()
    if (config := config if config is not None else os.environ.get("ARMADA_CONFIG") or None) is not None:
        from armada_py.spec.document import load_settings

        settings, warnings = load_settings(config, Settings)
        for warning in warnings:
            remark(f"warning: {warning}")
    settings = with_environment(settings)
    changes, overrides = _given(flags), _given(executor_flags or {})
    if "pulsar_admin" in changes:
        changes["pulsar"] = msgspec.structs.replace(settings.pulsar, admin=changes.pop("pulsar_admin"))
    if "resources" in overrides:
        overrides["resources"] = settings.executor.resources | overrides["resources"]
    try:
        executor = msgspec.structs.replace(settings.executor, **overrides)
    except InvalidInputError as error:
        raise InvalidInputError(f"--{str(error).replace('resources.', 'resource ', 1)}") from None
    return msgspec.structs.replace(settings, executor=executor, **changes)


def _given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
