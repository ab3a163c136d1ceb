"""For a comparison that settles nothing: what its data rule out, and how many more groups would settle it."""

from recbench.core.item import Phase
from recbench.formats.study import Comparison, Study
from recbench.stats.sizing import MAX_ITEMS, USUAL_POWER, Rates, Test, round_size


def outlook_lines(study: Study, at_most: int = 10) -> list[str]:
    """Those with a margin come first."""
    unsettled = [
        each for each in study.comparisons if each.mean_square is not None and each.p_adjusted > each.threshold
    ]
    shown = sorted(unsettled, key=lambda each: each.margin is None)[:at_most]
    return [f"{_ruled_out(each)} {_what_would_settle_it(study, each)}" for each in shown]


def _ruled_out(result: Comparison) -> str:
    low, high = f"{abs(result.low) * 100:.1f}", f"{abs(result.high) * 100:.1f}"
    if result.high < 0:
        excluded = f"all but a loss of {high} to {low} points for {result.a}"
    elif result.low > 0:
        excluded = f"all but a lead of {low} to {high} points for {result.a}"
    else:
        excluded = f"that {result.a} is more than {low} points worse or more than {high} points better"
    is_enough_alone = result.low >= -result.margin if result.margin else result.low > 0 or result.high < 0
    remark = (
        " That does not allow for other comparisons and earlier holdouts, as a claim must." if is_enough_alone else ""
    )
    return f"{result.a} against {result.b}: the data rule out, at {result.confidence * 100:g}%, {excluded}.{remark}"


def _what_would_settle_it(study: Study, result: Comparison) -> str:
    if result.margin is not None and result.high < -result.margin:
        return "It is worse by more than the margin."
    if result.margin is not None and result.difference <= -result.margin:
        return "The loss so far is no smaller than the margin, so more data are unlikely to give a claim."
    if result.margin is None and result.difference == 0:
        return "No difference was seen. To show that one can replace the other, test a margin."
    is_holdout = study.protocol.phase is Phase.HOLDOUT
    threshold = result.threshold / 2 if is_holdout else result.threshold  # the ledger halves it for the next one
    lead = abs(result.difference) if result.margin is None else result.difference
    test = Test(result.method, result.margin, threshold / len(study.comparisons))
    groups, unit = result.groups or 0, "items" if result.groups == result.n else "groups"
    needed = round_size(Rates.with_moments(lead, result.mean_square or 0.0), test, USUAL_POWER, at_least=groups + 1)
    if needed is None:
        return f"At these rates, more than {MAX_ITEMS} {unit} would be needed to settle it."
    where = "a new holdout of about" if is_holdout else "about"
    return f"If these rates hold, {where} {needed} {unit} ({needed - groups} more than here) would settle it."
