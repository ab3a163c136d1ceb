import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench import stats
from recbench.verify import arithmetic
from tests.support import recbench


@pytest.mark.parametrize("name", ["wilson", "mcnemar", "tango", "mcnemar_power", "holm"])
def test_reference_values_match(name):
    for case in json.loads(Path(__file__).with_name("reference_values.json").read_text())[name]:
        assert getattr(stats, name)(*case["args"]) == pytest.approx(case["value"], abs=1e-6)


@given(st.integers(0, 400), st.integers(0, 400), st.integers(0, 5000))
def test_runner_and_verifier_agree_by_different_methods(a, b, rest):
    n = max(a + b + rest, 1)
    assert stats.wilson(a, n) == pytest.approx(arithmetic.wilson_interval(a, n), rel=1e-9)
    assert stats.mcnemar(a, b) == pytest.approx(arithmetic.sign_test(a, b), rel=1e-9, abs=0)
    assert stats.tango(a, b, n) == pytest.approx(arithmetic.paired_interval(a, b, n), rel=1e-9)


def test_every_small_table_has_the_same_interval_in_runner_and_verifier():
    for table in ((a, b, n) for n in range(1, 15) for a in range(n + 1) for b in range(n + 1 - a)):
        assert stats.tango(*table) == pytest.approx(arithmetic.paired_interval(*table), rel=1e-9)


@given(st.lists(st.sampled_from([0.001, 0.01, 0.02, 0.5, 1.0]), max_size=8))
def test_holm_agrees_with_ties(ps):
    assert stats.holm(ps) == pytest.approx(arithmetic.step_down(ps))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("wilson", (3, 2)), ("wilson", (0, 0)), ("mcnemar", (-1, 2)), ("tango", (3, 3, 5)), ("holm", ([2],))],
)
def test_impossible_counts_are_refused(name, arguments):
    with pytest.raises(ValueError, match="must"):
        getattr(stats, name)(*arguments)


def test_power_command_sizes_the_published_effect():
    assert "needs 31 items" in recbench("power", "--effect", "0.25").expect(0).out
    assert "power 0.578" in recbench("power", "--effect", "0.25", "--n", "24").expect(0).out
    assert "an effect of 0.24" in recbench("power", "--n", "31").expect(0).out
    assert "no effect" in recbench("power", "--n", "5").expect(0).out
    recbench("power", "--effect", "7").expect(2)
