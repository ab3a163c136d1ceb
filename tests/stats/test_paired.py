"""The tests for groups and margins. The runner and the verifier compute each by a method of their own."""

import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.claims import TABLES, simulate
from recbench.analysis import betting, paired, sizing, unconditional
from recbench.analysis.betting import Horizon
from recbench.analysis.paired import Leads
from recbench.verify import arithmetic
from recbench.verify.arithmetic import exact_p
from tests.support import recbench

DESIGNS = {design.truth: design for designs in TABLES.values() for design in designs}
LEADS = st.sampled_from([-1.0, -0.25, 0.0, 0.0, 0.5, 1.0, 1.0])
GROUPS = st.lists(st.tuples(st.integers(1, 9), LEADS), min_size=1, max_size=80)
MARGINS = st.sampled_from([0.01, 0.1, 0.3, 0.9])


@pytest.mark.parametrize(("table", "p"), [((0, 0, 36), 0.0236), ((5, 5, 100), 0.0061), ((3, 6, 100), 0.0284)])
def test_the_exact_test_has_its_reference_values(table, p):
    assert unconditional.p_value(*table, 0.1) == pytest.approx(p, abs=5e-5)
    assert exact_p(*table, 0.1) == pytest.approx(p, abs=5e-5)


def sides(groups):
    sizes, values = map(list, zip(*groups, strict=True))
    of_a = Leads(values, sizes, Horizon.of(sizes, "items"))
    return of_a, of_a._replace(values=[-each for each in values])


@given(st.integers(0, 25), st.integers(0, 25), st.integers(0, 60), MARGINS)
def test_both_exact_tests_agree(wins, losses, ties, margin):
    n = max(wins + losses + ties, 1)
    expected = exact_p(wins, losses, n, margin)
    assert unconditional.p_value(wins, losses, n, margin) == pytest.approx(expected, rel=1e-8, abs=1e-11)


@given(GROUPS, st.none() | MARGINS, st.sampled_from([0.025, 0.001]))
def test_both_gamblers_agree_after_every_group(groups, margin, alpha):
    leads, bound = sides(groups)[0], -(margin or 0.0)
    runner = betting.gambler_for(bound, alpha, leads.horizon)
    verifier = arithmetic.Bettor(bound, alpha, len(groups), leads.horizon.total_weight)
    for weight, lead in leads.bets:
        assert runner.outlook == pytest.approx(verifier.outlook(), abs=1e-7)
        runner.bet(weight, {lead: 1})
        verifier.play(weight, lead)
        assert (runner.p_value, runner.has_won) == (pytest.approx(verifier.p()), verifier.has_won())


@given(GROUPS, st.none() | MARGINS, st.sampled_from([0.05, 0.005]), st.booleans())
def test_the_interval_holds_the_estimate_and_never_contradicts_the_verdict(groups, margin, level, is_simple):
    of_a, of_b = sides([(1, float(round(lead))) for _, lead in groups] if is_simple else groups)
    test = paired.Test(paired.choose_method(margin, is_simple=is_simple), margin, level)
    passes = paired.as_two_sided(paired.p_value(of_a, of_b, test), margin) <= level
    low, high = paired.interval(of_a, of_b, test, passes=passes)
    assert passes == (low > -margin if margin else low > 0 or high < 0)
    assert low <= of_a.mean() <= high


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(500, 2000)), min_size=1, max_size=40))
def test_both_intervals_of_a_ratio_agree(groups):
    a, b = zip(*groups, strict=True)
    expected = arithmetic.jackknife_interval(a, b)
    assert paired.ratio_interval(a, b) == (expected and pytest.approx(expected, rel=1e-8))


def test_the_betting_test_keeps_its_level_exactly_over_every_way_of_losing_whole_documents():
    n, margin, size = 13, 0.4, 0.0
    for leads in itertools.product([0.0, -1.0], repeat=n):
        gambler = betting.gambler_for(-margin, 0.025, Horizon(n, n, 1, "items"), ((1.0, each) for each in leads))
        size += gambler.has_won * math.prod(margin if each else 1 - margin for each in leads)
    assert 0.01 < size <= 0.025


@given(st.lists(st.integers(1, 9), min_size=1, max_size=150), st.sampled_from([0.1, 0.3]))
def test_ties_show_a_margin_from_the_size_that_is_announced(sizes, margin):
    leads = sides([(size, 0.0) for size in sizes])[0]
    needed = betting.ties_needed(margin, 0.025, [weight for weight, _ in leads.bets])
    assert leads.gambler(-margin, paired.Test("betting", margin, 0.05)).has_won == (len(sizes) >= needed)


@pytest.mark.parametrize(
    ("truth", "least", "most"),
    [
        ("Documents of 1 to 40, only those over 30 lost", 0, 0.06),
        ("The same with `policy.weigh=groups`", 0.2, 1),
        ("Near-duplicates, five of each text", 0, 0.06),
        ("The same in groups of six", 0.55, 1),
        ("Always tied", 1, 1),
        ("One class has 90%, and the reference gets 97%", 0, 0.12),
        ("The same, on fewer groups", 0.9, 1),
    ],
)
def test_a_few_simulated_studies_agree_with_the_published_table(truth, least, most):
    assert least <= simulate(DESIGNS[truth], 100)[0] <= most


def test_a_clear_lead_is_found_early_and_sizes_are_planned_by_the_same_rule():
    assert simulate(DESIGNS["25 points better"], 100)[1] <= 75
    planned = sizing.power_of(341, sizing.USUAL_RATES, paired.Test("betting", 0.05, 0.05))
    assert planned == pytest.approx(0.71, abs=0.03)


def test_power_takes_a_margin_and_groups():
    out = recbench("power", "--margin", "0.1", "--n", "100").expect(0).out
    assert "power 0.794" in out
    assert "always tie, it takes 36 items" in out
    assert "always tie, it takes 36 groups" in recbench("power", "--margin", "0.1", "--grouped").expect(0).out
    recbench("power", "--margin", "5").expect(2)
    recbench("power", "--margin", "0.1", "--effect", "-0.1").expect(2)
