import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armada_py.errors import InvalidInputError
from armada_py.spec.quantities import CPU, GPU, MAX_MILLI, MEMORY, format_milli, parse_milli, parse_seconds


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("0", 0),
        ("-0", 0),
        ("2", 2000),
        ("+2.", 2000),
        (".5", 500),
        ("500m", 500),
        ("0.0001", 1),
        ("1500u", 2),
        ("1n", 1),
        ("1k", 10**6),
        ("4G", 4 * 10**12),
        ("1.5Gi", 1500 << 30),
        ("1e3", 10**6),
        ("1E-3", 1),
        (" 1Mi ", 1000 << 20),
        ("1e-999999999", 1),
        ("0e999999999", 0),
        ("9223372036854775807m", MAX_MILLI),
    ],
)
def test_quantities_are_exact_and_round_up(text, milli):
    assert parse_milli(text) == milli


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4GB ", '"4GB " is not a quantity. Did you mean 4G or 4Gi?'),
        ("512 MiB", "Did you mean 512Mi?"),
        ("1K", "Did you mean 1k or 1Ki?"),
        ("2 cores", "Did you mean 2?"),
        ("", "is not a quantity"),
        ("1,5", "is not a quantity"),
        ("NaN", "is not a quantity"),
        ("\N{FULLWIDTH DIGIT ONE}", "is not a quantity"),
        ("9" * 5000, "is not a quantity"),
        ("-1m", "is negative"),
        ("9223372036854775808m", "is too large"),
        ("1Ei", "is too large"),
        ("1e999999999", "is too large"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_quantity_names_its_cause(text, message):
    with pytest.raises(InvalidInputError) as error:
        parse_milli(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("resource", "text"),
    [(CPU, "500m"), (CPU, "2"), (CPU, "1024"), (MEMORY, "64Gi"), (MEMORY, "4G"), (MEMORY, "1025"), (MEMORY, "0")],
)
def test_usual_amounts_are_shown_as_typed(resource, text):
    assert format_milli(resource, parse_milli(text)) == text


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([CPU, MEMORY, GPU]), st.integers(0, 9000), st.sampled_from([1, 1000, 1000 << 20, 10**15]))
def test_formatted_amounts_parse_back(resource, count, unit):
    assert parse_milli(format_milli(resource, count * unit)) == count * unit


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("0.5", 0.5), ("90s", 90), ("5m", 300), ("2h", 7200), ("1d", 86400), ("1h30m", 5400), ("250ms", 0.25)],
)
def test_lengths_of_time(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "-5", "5x", "m", "1h30", "inf", "1:30", "5M", "9" * 400])
def test_bad_lengths_of_time(text):
    with pytest.raises(InvalidInputError, match="is not a length of time"):
        parse_seconds(text)
