"""Publishing to a Pulsar topic and folding it, against bare loops over pulsar-client and protobuf.

The bare publisher serialises each sequence and sends it with batching and our compression. The bare reader decodes each
message and reads each event's job id, and builds no state. We read twice: once doing just the same, which shows the
adapter, and once folding. All use the same broker, which syncs every write. The log is the fold benchmark's. Times are
by the wall clock, from an open connection. The best of three is reported.
"""

import asyncio
import contextlib
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import pulsar  # type: ignore[import-untyped]

from armada_py import JobSpec, Submitter
from armada_py.events import EventSequence, ids
from armada_py.events.batching import MAX_EVENTS
from armada_py.events.build import NS_PER_S
from armada_py.log.follower import Follower
from armada_py.log.opening import open_log
from armada_py.log.protocol import DEFAULT_PARTITIONS, start_of
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.spec.submit import templates
from benchmarks.fold import JOB_SETS, check_all_succeeded, log_of_lives
from benchmarks.report import Result, main, scaled

NEEDS = ("pulsar",)
_REPEATS = 3
_MESSAGES_IN_FLIGHT = 10_000
_JOB = JobSpec(["python", "train.py"], cpu=2, memory="4Gi")


def measure(scale: float) -> Iterator[Result]:
    repeats = range(scaled(_REPEATS, scale**0.5))
    for size, jobs_per_set, events_per_message in (("one event", 200, 1), ("1,000 events", 1000, MAX_EVENTS)):
        jobs = scaled(jobs_per_set, scale)
        sequences = [EventSequence.FromString(each.payload) for each in log_of_lives(jobs, events_per_message)]
        events = sum(len(each.events) for each in sequences)
        trials = [_trial(sequences, JOB_SETS * jobs) for _ in repeats]
        publish, bare_publish, read, fold, bare_read = (events / min(times) for times in zip(*trials, strict=True))
        yield _result(f"publish to Pulsar, {size} to a message", publish, "events/s", bare_publish)
        yield _result(f"read from Pulsar, {size} to a message", read, "events/s", bare_read)
        yield _result(f"fold from Pulsar, {size} to a message", fold, "events/s", bare_read)
    jobs = scaled(200_000, scale)
    pairs = [(_submit(new_topic(), jobs), _bare_submit(new_topic(), jobs)) for _ in repeats]
    ours, bare = (jobs / min(times) for times in zip(*pairs, strict=True))
    yield Result("check and build an array's jobs, and publish them", ours, "jobs/s", baseline=("bare client", bare))


def _result(measure: str, ours: float, unit: str, bare: float) -> Result:
    return Result(measure, ours, unit, baseline=("bare client", bare), at_least=0.5)


def _trial(sequences: Sequence[EventSequence], jobs: int) -> tuple[float, ...]:
    """All the readers read the topic that we wrote."""
    url = new_topic()
    published = _publish(url, sequences), _bare_publish(new_topic(), sequences)
    return *published, asyncio.run(_read(url)), asyncio.run(_fold(url, jobs)), _bare_read(url, len(sequences))


def new_topic() -> str:
    async def create() -> None:
        await (await open_log(url, PulsarSettings(admin=os.environ["PULSAR_ADMIN_URL"]))).close()

    url = f"{os.environ['PULSAR_URL']}/benchmark-{uuid.uuid4().hex[:12]}"
    asyncio.run(create())
    return url


def _publish(url: str, sequences: Sequence[EventSequence]) -> float:
    """Each call is durable before the next begins."""
    with Submitter(log=url) as submitter:
        began = time.perf_counter()
        for start in range(0, len(sequences), _MESSAGES_IN_FLIGHT):
            submitter.publish(sequences[start : start + _MESSAGES_IN_FLIGHT])
        return time.perf_counter() - began


async def _read(url: str) -> float:
    log = await open_log(url, PulsarSettings())
    try:
        began = time.perf_counter()
        async for messages in log.read(start_of(log)):
            _decode(each.payload for each in messages)
        return time.perf_counter() - began
    finally:
        await log.close()


def _decode(payloads: Iterable[bytes]) -> None:
    for payload in payloads:
        for event in EventSequence.FromString(payload).events:
            getattr(event, event.WhichOneof("event")).job_id  # noqa: B018 - reading it is the work


async def _fold(url: str, jobs: int) -> float:
    log = await open_log(url, PulsarSettings())
    try:
        follower, began = Follower(log), time.perf_counter()
        await follower.read_to_end()
        elapsed_s = time.perf_counter() - began
    finally:
        await log.close()
    check_all_succeeded(follower.state, jobs)
    return elapsed_s


def _submit(url: str, jobs: int) -> float:
    with Submitter(log=url) as submitter:
        began = time.perf_counter()
        submitter.submit_many([msgspec.structs.replace(_JOB, array=jobs)])
        return time.perf_counter() - began


def _bare_submit(url: str, jobs: int) -> float:
    """Sets the same fields. Its ids count up from one that is drawn, as ours do."""
    template, job_ids = next(templates(_JOB)), ids.new_job_ids()
    high64, low64 = divmod(ids.ulid_number(next(ids.new_job_ids())), 1 << 64)

    def sequences() -> Iterator[EventSequence]:
        for start in range(0, jobs, MAX_EVENTS):
            sequence = EventSequence(queue="default", job_set_name="default", user_id="user")
            seconds, nanos = divmod(time.time_ns(), NS_PER_S)
            for index in range(start, min(start + MAX_EVENTS, jobs)):
                event = sequence.events.add(submitJob=template)
                created, body = event.created, event.submitJob
                created.seconds, created.nanos = seconds, nanos
                body.job_id, body.array_index, job_uuid = next(job_ids), index, body.job_uuid
                job_uuid.high64, job_uuid.low64 = high64, low64 ^ index
            yield sequence

    return _bare_publish(url, sequences())


@contextlib.contextmanager
def _bare_client(url: str) -> Iterator[tuple[Any, str]]:
    address = Address.parse(url)
    client = pulsar.Client(address.service_url, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
    with contextlib.closing(client):
        yield client, address.topic


def _bare_publish(url: str, sequences: Iterable[EventSequence]) -> float:
    results: list[Any] = []

    def note(result: Any, _: object) -> None:
        results.append(result)

    with _bare_client(url) as (client, topic):
        producer = client.create_producer(
            topic,
            compression_type=pulsar.CompressionType.ZLib,
            batching_enabled=True,
            block_if_queue_full=True,
            max_pending_messages=_MESSAGES_IN_FLIGHT,
            max_pending_messages_across_partitions=DEFAULT_PARTITIONS * _MESSAGES_IN_FLIGHT,
        )
        began = time.perf_counter()
        for sequence in sequences:
            producer.send_async(sequence.SerializeToString(), note, partition_key=sequence.job_set_name)
        producer.flush()
        elapsed_s = time.perf_counter() - began
    if set(results) != {pulsar.Result.Ok}:
        raise RuntimeError(f"the bare client's sends ended in {set(results)}")
    return elapsed_s


def _bare_read(url: str, messages: int) -> float:
    with _bare_client(url) as (client, topic):
        began = time.perf_counter()  # A reader begins to fetch as it is made.
        reader = client.create_reader(topic, pulsar.MessageId.earliest)
        _decode(reader.read_next(30_000).data() for _ in range(messages))
        return time.perf_counter() - began


if __name__ == "__main__":
    main(measure)
