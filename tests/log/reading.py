from armada_py.log.protocol import start_of


async def read(log, after=None):
    return [message async for batch in log.read(start_of(log) if after is None else after) for message in batch]


async def take(batches, count):
    """Batches have no promised size, so this gathers them until there are enough messages."""
    messages = []
    while len(messages) < count:
        messages += await anext(batches)
    return messages


def payloads(messages):
    """By partition, since nothing is promised about the order across them."""
    found = {}
    for message in messages:
        found.setdefault(message.partition, []).append(message.payload)
    return found
