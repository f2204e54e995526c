"""Finding a log's topics, or making them, and agreeing with other processes on which log they are."""

from armada_py import logs
from armada_py.errors import InvalidInputError, NotFoundError, StorageError
from armada_py.log.protocol import DEFAULT_PARTITIONS, MAX_PARTITIONS
from armada_py.log.pulsar import provision
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.admin import Admin
from armada_py.log.pulsar.catalog import Begun, Catalog, Ended, Retained
from armada_py.log.pulsar.connection import Connection, TopicMissingError, together
from armada_py.log.pulsar.partition import SUBSCRIPTION, Partition


async def open_topics(
    connection: Connection, address: Address, admin: Admin | None, wanted: int | None, create: bool
) -> tuple[Begun, Catalog, list[Partition]]:
    if admin:
        if not create and not await provision.is_partitioned(admin, address.topic):
            raise NotFoundError(f"there is no log at {address.topic}")
        catalog = await _provide(connection, address, admin, wanted)
        names = await _partition_names(connection, address, wanted)
        await provision.keep(admin, address.topic)
        if catalog.trimmed:  # An import without the admin URL may have made this topic.
            await provision.keep(admin, address.base_topic)
    else:
        names = await _partition_names(connection, address, wanted)
        catalog = await _open_catalog(connection, address)
    partitions = [Partition(connection, name, index) for index, name in enumerate(names)]
    if not catalog.begun:
        await together(partition.last() for partition in partitions)  # Makes the subscription that holds messages.
    begun = await catalog.begin(len(names))
    if begun.partitions != len(names):
        raise StorageError(
            f"{address.topic} began with {begun.partitions} partitions and now has {len(names)}, which breaks the"
            f" order of its job sets. If it was made again on purpose, delete {address.catalog_topic} too"
        )
    if catalog.importer:
        raise unfinished_import(address)
    if not catalog.is_retained:
        if admin:
            await catalog.write(Retained(log=begun.log))
        else:
            _warn_of_unchecked_policies(address, bool(catalog.trimmed))
    return begun, catalog, partitions


def unfinished_import(address: Address) -> StorageError:
    return StorageError(
        f"an import into {address.topic} has not finished. If it was cut short, import into a new topic"
    )


async def _partition_names(connection: Connection, address: Address, wanted: int | None) -> list[str]:
    """A lookup, since a producer or a reader would make a missing topic, unpartitioned."""
    try:
        names = await connection.partitions_of(address.topic)
    except TopicMissingError:
        names = [address.topic]
    if names == [address.topic]:
        create = provision.command_to_create(address.topic, wanted or DEFAULT_PARTITIONS)
        raise NotFoundError(
            f"{address.topic} does not exist, or is not partitioned. Give Pulsar's admin URL (--pulsar-admin) to"
            f" create it, or run: {create}; {provision.commands_to_keep(address.topic)}"
        )
    if len(names) > MAX_PARTITIONS:
        raise InvalidInputError(f"{address.topic} has {len(names)} partitions, and a log at most {MAX_PARTITIONS}")
    if wanted not in (None, len(names)):
        raise InvalidInputError(f"{address.topic} has {len(names)} partitions, which cannot be changed to {wanted}")
    return names


async def _provide(connection: Connection, address: Address, admin: Admin, wanted: int | None) -> Catalog:
    await provision.create_namespace(admin, address)
    await together(provision.create(admin, topic, 1) for topic in (address.catalog_topic, address.signals_topic))
    await provision.keep(admin, address.catalog_topic)
    catalog = await _open_catalog(connection, address)
    # The catalog is read first. A log is begun only once its topic exists, so this is never one still being made.
    if catalog.begun and not await provision.is_partitioned(admin, address.topic):
        logs.warning("the topic has been deleted; beginning a new, empty log", topic=address.topic)
        await catalog.write(Ended(log=catalog.begun.log))
    await provision.create(admin, address.topic, wanted or DEFAULT_PARTITIONS)
    if not await provision.is_partitioned(admin, address.topic):
        raise InvalidInputError(
            f"{address.topic} is not partitioned, as happens when a producer connects before the topic is created."
            " Delete it, or choose another name"
        )
    await catalog.refresh()
    return catalog


async def _open_catalog(connection: Connection, address: Address) -> Catalog:
    try:
        catalog = Catalog(await Partition.of_companion(connection, address.catalog_topic))
        await catalog.refresh()
    except TopicMissingError as error:
        raise InvalidInputError(f"{error}. Give the admin URL, or run: {_commands_for_companions(address)}") from error
    return catalog


def _commands_for_companions(address: Address) -> str:
    topics = (address.catalog_topic, address.base_topic, address.signals_topic)
    return "; ".join(provision.command_to_create(topic, 1) for topic in topics)


def _warn_of_unchecked_policies(address: Address, is_trimmed: bool) -> None:
    logs.warning(
        "without Pulsar's admin URL the log's retention cannot be checked. These topics need infinite retention, and no"
        f" TTL, backlog quota or deletion when idle; and their subscription {SUBSCRIPTION} must stay",
        topics=f"{address.topic} {address.catalog_topic}" + (f" {address.base_topic}" if is_trimmed else ""),
        run_for_each=provision.commands_to_keep("TOPIC"),
    )
