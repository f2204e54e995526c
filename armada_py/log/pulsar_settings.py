"""How to reach a Pulsar cluster, beyond the topic's URL."""

import msgspec


class PulsarSettings(msgspec.Struct, frozen=True):
    admin: str | None = None
    """The admin API's URL. With it the topic is created, and its retention set."""
    token: str | None = None
    token_file: str | None = None
    """Read again for each connection, so that the token can be rotated."""
    tls_ca: str | None = None
    """A PEM file of the authorities to trust. By default, the system's."""
