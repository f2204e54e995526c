"""The faults that strike a host. Those of single messages are in `weather.py`."""

from armada_py.server.roles import Role
from tests.simulation.weather import Link


def crash(_world, host):
    host.process.kill()


def terminate(_world, host):
    host.terminate()


def power_cut(_world, host):
    host.lose_power()


def keeper_crash(_world, host):
    host.kill_keeper()


def pause(world, host):
    host.process.pause(world.outage_s())


def isolation(world, host):
    duration_s = world.outage_s()
    for link in Link:
        world.weather.cut(host, link, duration_s)


def cut_link(world, host):
    """A leader that loses only its signals goes on deciding beside the next."""
    links = [Link.CALLS] if host.roles == (Role.EXECUTOR,) else list(Link)
    world.weather.cut(host, world.rng.choice(links), world.outage_s())


def slow_partition(world, host):
    world.weather.cut(host, world.rng.randrange(len(world.broker.partitions)), world.outage_s())


def clock_jump(world, host):
    host.clock.skew_s += world.rng.choice([-1, 1]) * world.rng.choice([0.5, 20, 100, 3600])
    world.latest_skew_s = max(world.latest_skew_s, host.clock.skew_s)


def views_deleted(world, _host):
    readers = [host for host in world.hosts if host.vitals.views]
    if all(host.may_be_harmed for host in readers):
        for host in readers:
            host.process.kill()
        world.database.empty(world.projections)


FAULTS = (
    views_deleted,
    crash,
    terminate,
    power_cut,
    keeper_crash,
    pause,
    isolation,
    cut_link,
    slow_partition,
    clock_jump,
)


async def strike(world, duration_s):
    rng = world.rng
    kinds = rng.sample(FAULTS, rng.randint(2, len(FAULTS)))
    for at_s in sorted(rng.uniform(0.3, duration_s) for _ in range(rng.randint(2, 10))):
        await world.kernel.outside.wait(max(at_s - world.kernel.now_s, 0))
        fault = rng.choice(kinds)
        busy = [host for host in world.hosts if host.programs]
        leaders = [host for host in world.hosts if host.leads]
        host = rng.choice((busy if fault is keeper_crash else rng.choice([busy, leaders, []])) or world.hosts)
        if host.may_be_harmed:
            world.note(fault.__name__, host=host.name)
            fault(world, host)
