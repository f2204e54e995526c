import pytest

from armada_py import JobSpec
from armada_py.spec import stencils
from armada_py.spec.submit import templates
from armada_py.spec.terms import Terms, terms_of
from armada_py.state.shapes import Shape

SWEEPS = {
    "command": lambda word: JobSpec(["train", f"--seed={word}", "é"], cpu=2, memory="4Gi"),
    "shell and name": lambda word: JobSpec(f"echo {word}", name=word, retries=2),
    "env and labels": lambda word: JobSpec("true", env={"A": word, "B": ""}, labels={"a": "", "b": word}),
    "items": lambda word: JobSpec("true", items=[word], workdir=f"/{word}"),
    "pod": lambda word: JobSpec(pod_spec={"containers": [{"name": "c", "image": "i", "args": [word]}]}),
}


@pytest.fixture(autouse=True)
def no_stencils(monkeypatch):
    monkeypatch.setattr(stencils, "_stencils", {})
    monkeypatch.setattr(stencils, "_misses", type(stencils._misses)())


def bytes_of(spec):
    return next(templates(spec)).SerializeToString(deterministic=True)


def read(data):
    shape = Shape(data, True, False)
    assert (shape.terms, shape.data) == (terms_of(data), data)
    assert (shape.at_most_once, shape.concurrency_safe) == (True, False)


@pytest.mark.parametrize("sweep", SWEEPS.values(), ids=SWEEPS)
def test_a_sweep_fits_a_stencil_and_no_changed_byte_slips_through_it(sweep):
    for number in range(100, 120):
        read(data := bytes_of(sweep(str(number))))
    assert not isinstance(stencils.match(data), Terms)
    known = dict(stencils._stencils)
    for at, byte in enumerate(data):
        for other in (0, byte ^ 1, byte ^ 0x40, byte | 0x80):
            stencils._stencils.update(known)
            read(data[:at] + bytes([other]) + data[at + 1 :])


def test_words_that_the_terms_depend_on_get_no_stencil(monkeypatch):
    monkeypatch.setattr(stencils, "terms_of", lambda data: Terms(terms_of(data).requirements, array_id=data.hex()))
    assert all(isinstance(stencils.match(bytes_of(JobSpec(f"echo {number}"))), Terms) for number in range(10, 30))
