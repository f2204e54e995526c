import random

from hypothesis import given, settings

from armada_py.policy.shelves import Shelves, mask_of, nodes_in
from armada_py.spec.quantities import CPU, GPU, MEMORY
from tests.histories import seeds


@settings(max_examples=20)
@given(seeds)
def test_shelves_answer_as_a_scan_of_every_node_would(seed):
    rng = random.Random(seed)
    sizes = {CPU: 96, GPU: 4, MEMORY: 1000}
    free = [{name: rng.randrange(most) for name, most in sizes.items()} for _ in range(rng.choice([3, 300]))]
    shelves = Shelves([dict(each) for each in free])
    for _ in range(300):
        needs = {name: amount for name, most in sizes.items() if (amount := rng.randrange(most // 2))}
        allowed = [node for node in range(len(free)) if rng.random() < 0.7]
        fitting = [node for node in allowed if all(free[node][name] >= amount for name, amount in needs.items())]
        mask = shelves.fitting(mask_of(allowed), tuple(needs.items()))
        assert list(nodes_in(mask)) == fitting[::-1]
        assert list(shelves.roomiest(mask, by_gpus=True)) == sorted(
            fitting, key=lambda node: (free[node][GPU], free[node][CPU], node), reverse=True
        )
        node, sign = rng.randrange(len(free)), rng.choice([1, -1])
        if fitting:
            node = min(fitting, key=lambda node: (free[node][GPU], free[node][CPU], -node))
            assert shelves.tightest(mask, needs.get(GPU, 0), needs.get(CPU, 0)) == node
        shelves.take(node, tuple(needs.items()), sign)
        for name, amount in needs.items():
            free[node][name] -= sign * amount
