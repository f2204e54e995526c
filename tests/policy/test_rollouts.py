import itertools

import pytest

from armada_py.policy.rollouts import Bounds, Group, Moves, bounds_of, moves_for
from armada_py.state.standing import Service


def bounds(count, ratio=100, health=80, extra=10, *, down=False, has_old=True):
    return bounds_of(Service("s", "q", "", 1, (), ratio, health, extra, down), count, has_old=has_old)


def rollout(limits, *, is_bad=False):
    """From a wholly healthy old version. Stops take effect first, and then starts become healthy."""
    latest, old, stopping = Group(), Group(limits.wanted), 0
    while True:
        moves = moves_for(limits, latest, old, stopping, may_start_old=True)
        assert moves.stop_latest == moves.start_old == 0
        latest, old = Group(latest.healthy, latest.starting + moves.start_latest), Group(old.healthy - moves.stop_old)
        stopping += moves.stop_old
        yield moves, latest, old, stopping
        if any(moves):
            continue
        if not stopping and (is_bad or not latest.starting):
            return
        latest, stopping = latest if stopping else Group(latest.size), 0


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (bounds(10, 30), Bounds(10, 3, 8, 11)),
        (bounds(10, 30, has_old=False), Bounds(10, 10, 8, 11)),
        (bounds(3, 50, 100, 0), Bounds(3, 2, 3, 4)),
        (bounds(3, 50, 60, 0, down=True), Bounds(3, 1, 2, 3)),
        (bounds(3, 1, down=True), Bounds(3, 1, 3, 4)),
        (bounds(3, 0, down=True), Bounds(3, 0, 3, 4)),
    ],
)
def test_the_bounds_round_as_documented(found, expected):
    assert found == expected


def test_ten_replicas_go_to_three_new_by_replacing_two_and_then_one():
    moves = [moves for moves, *_ in rollout(bounds(10, 30, 80, 0)) if any(moves)]
    assert moves == [Moves(stop_old=2), Moves(start_latest=2), Moves(stop_old=1), Moves(start_latest=1)]


@pytest.mark.parametrize("is_bad", [False, True])
def test_every_rollout_keeps_its_bounds_and_a_good_one_arrives(is_bad):
    for settings in itertools.product(range(13), (0, 10, 50, 100), (0, 50, 80, 100), (0, 10, 100)):
        limits = bounds(*settings)
        for _, latest, old, stopping in rollout(limits, is_bad=is_bad):
            assert latest.healthy + old.healthy >= limits.least_healthy, settings
            assert latest.size + old.size + stopping <= limits.most, settings
        assert is_bad or (latest, old) == (Group(limits.latest), Group(limits.wanted - limits.latest)), settings


def test_a_stalled_rollout_makes_up_its_minimum_with_old_replicas():
    assert moves_for(bounds(10), Group(0, 3), Group(7), 0, may_start_old=True) == Moves(start_old=1)
