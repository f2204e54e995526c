"""What a log command's arguments name."""

from collections.abc import Callable

from armada_py.cli.printing import remark
from armada_py.cli.settings import settings_from
from armada_py.client.remote import Target
from armada_py.sources import Source


def source_of(url: str | None, data: str | None, config: str | None, **flags: str | None) -> Source:
    """`flags` are `--log`, `--db` and `--pulsar-admin`."""
    return Source(
        Target(url, None, data), settings_from(config, flags), is_log_named=bool(flags.get("log")), url_wins=bool(url)
    )


def on_damage(salvage: bool) -> Callable[[str], None] | None:
    return (lambda cause: remark(f"warning: {cause}. Only what comes before that is read")) if salvage else None
