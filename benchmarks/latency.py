"""One `true` job on an idle system, from its submit until its result is known.

Ours is `client.submit(…).wait()` on a new `armada up --cpus 2`, over gRPC. HyperQueue and Dask are also called from a
connected Python client; for Slurm it is `srun`, and for GNU parallel the whole command. There are three rounds of 20
jobs, with 60 ms between jobs, and 5 jobs a round for the two commands.
"""

from collections.abc import Iterator

from benchmarks.commands import new_cluster
from benchmarks.peers.calling import DASK, HYPERQUEUE, PARALLEL, SLURM
from benchmarks.peers.work import SLOTS, TRUE, latencies_ms
from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns, of_peers

_TARGETS = {HYPERQUEUE: 1.5, DASK: 1}


def measure(scale: float) -> Iterator[Result]:
    times = scaled(20, scale, least=2)
    ours = Series("armada-py", lambda: _latencies_ms(times))
    peers = of_peers(
        [HYPERQUEUE, DASK, SLURM, PARALLEL],
        lambda peer: list(peer.call("one", times if peer in _TARGETS else scaled(times, 0.25))),
    )
    in_turns(3, scale, ours, *peers.values())
    for peer, theirs in peers.items() or [(None, None)]:
        yield ours.result("one job", "ms", theirs, at_most=_TARGETS.get(peer) if peer else None, bar=ours.name)


def _latencies_ms(times: int) -> list[float]:
    with new_cluster(SLOTS) as (client, _):

        def run_one() -> None:
            if not (ended := client.submit([TRUE]).wait(60)).succeeded:
                raise RuntimeError(f"a job did not succeed: {ended}")

        run_one()  # Its imports are no part of a profile.
        with timed():
            return latencies_ms(run_one, times)


if __name__ == "__main__":
    main(measure)
