from fractions import Fraction

import pytest

from armada_py import InvalidInputError
from armada_py.policy.strategies import Site, plan_for

RATE = Fraction(15, 100)
SITES = [
    Site("A", 3, 2, Fraction(60, 100), RATE),
    Site("B", 1, 5, Fraction(20, 100), RATE),
    Site("C", 0, 3, Fraction(45, 100), RATE),
]


@pytest.mark.parametrize(
    ("strategy", "count", "limit", "plan"),
    [
        ("AUTO", 4, 0, {"B": 2, "C": 2}),
        ("AUTO", 3, 2, {"B": 1, "C": 2}),
        ("FILL", 3, 2, {"B": 2}),
        ("FILL", 3, 0, {"B": 2, "C": 3}),
        ("EACH", 3, 2, {"B": 3, "C": 3}),
        ("GLOBAL", 4, 1, {"B": 3, "C": 1}),
        ("DRAINED", 4, 1, {"A": 2, "C": 2}),
    ],
)
def test_each_strategy_spreads_by_its_rule_whatever_the_order_of_the_nodes(strategy, count, limit, plan):
    assert plan_for(strategy, SITES, count, limit) == plan_for(strategy, SITES[::-1], count, limit) == plan


@pytest.mark.parametrize(
    ("strategy", "count", "limit", "cause"),
    [
        ("AUTO", 11, 0, "it needs room for 11, and there is room for 10$"),
        ("AUTO", 4, 2, "there is room for 3, with at most 2 on a node"),
        ("GLOBAL", 11, 0, "there is room for 10"),
        ("DRAINED", 11, 0, "there is room for 10"),
        ("EACH", 3, 0, 'it needs 3 nodes that can take 3 more, and 2 can; node "A" has room for 2'),
        ("EACH", 1, 4, "it needs 4 nodes that can take 1 more, and 3 can$"),
        ("FILL", 4, 0, 'node "C" has room for 3'),
        ("FILL", 3, 1, "there is nothing to add"),
    ],
)
def test_a_shortfall_fails_the_whole_plan(strategy, count, limit, cause):
    with pytest.raises(InvalidInputError, match=cause):
        plan_for(strategy, SITES, count, limit)


@pytest.mark.parametrize("strategy", ["AUTO", "FILL", "EACH", "GLOBAL", "DRAINED"])
def test_the_name_breaks_ties_and_no_nodes_are_too_few(strategy):
    assert plan_for(strategy, [Site("b", 0, 1), Site("a", 0, 1)], 1, 1) == {"a": 1}
    with pytest.raises(InvalidInputError):
        plan_for(strategy, [], 1, 0)
