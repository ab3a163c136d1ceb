"""What a holdout says of each comparison: its claim, or which of three reasons it has for none, and the next step."""

from collections.abc import Sequence
from typing import NamedTuple

from recbench.analysis import sizing
from recbench.analysis.paired import Test
from recbench.analysis.pick import ADVICE_ON_ERRORS, advice_near_chance, advice_on_unknown
from recbench.analysis.sizing import USUAL_POWER, USUAL_RATES, Rates
from recbench.core.item import Phase
from recbench.core.values import some
from recbench.formats import wording
from recbench.formats.reading import rules_of
from recbench.formats.sides import Sides, counted, points
from recbench.formats.study import Comparison, StoredStudy, Summary

WORSE, TOO_LITTLE_DATA, COULD_NOT_TELL = "worse", "not enough data", "the test could not tell"


class Verdict(NamedTuple):
    """The terminal, the report and MLflow all show these words."""

    finding: str
    lines: Sequence[str] = ()
    """Each starts with a label."""


def claim_verdict(study: StoredStudy, number: int) -> Verdict:
    claim, (finding, *lines) = study.claim_data[number], study.claims[number].split("\n")
    if rules_of(study).KNOWS_THE_HORIZON:
        return Verdict(f"Claim: {finding}", [*_failure_lines(_cells_of(study, claim.comparison)), *lines])
    result = study.comparisons[claim.comparison]
    sides = Sides(study.protocol, claim.comparison, result, is_turned=claim.subject != result.a)
    return Verdict(f"Claim: {sides.finding()}", [f"As stored: {study.claims[number]}"])


class NoClaim:
    def __init__(self, study: StoredStudy, index: int) -> None:
        self._study, self._result = study, study.comparisons[index]
        self._sides = Sides(study.protocol, index, self._result)
        pairing, self._cells = study.protocol.comparisons[index], _cells_of(study, index)
        own_failures = sum(entry.own_failures or 0 for entry in self._cells if entry.cell in pairing.a_cells)
        self._mostly_failed = 2 * own_failures >= max(self._result.b_only, 1)
        """True if a's own failures are at least half of its losses."""
        self._pair = f"{self._sides.subject} against {self._sides.other}{self._sides.scope}"
        self._new_holdout = (
            f"These items are used up, so for a new holdout, {wording.new_items_advice(study.protocol)}."
        )

    def verdict(self, lost: str = "") -> Verdict:
        """`lost` names the parts of the data on which the subject clearly lost."""
        kind, why, next_step = self._spoilt() or self._worse() or self._blind() or self._undecided()
        evidence = self._sides.evidence() if rules_of(self._study).KNOWS_THE_HORIZON else []
        where = [f"Where: {self._sides.subject} clearly lost on {lost}."] if lost and kind != COULD_NOT_TELL else []
        lines = [*where, *_failure_lines(self._cells), *evidence, f"Next: {next_step}"]
        return Verdict(f"No claim: {kind}. {why}", lines)

    def _spoilt(self) -> tuple[str, str, str] | None:
        """These reasons leave nothing to read from the scores."""
        study, result = self._study, self._result
        unknown = rules_of(study).SENTENCES.UNKNOWN
        of_the_scores = (wording.NEAR_CHANCE, wording.REPLICATION, unknown, _not_significant(result))
        if not (reasons := [each for each in result.withheld if each not in of_the_scores]):
            return None
        failed = [gate.name for gate in study.gates if not gate.passed]
        if any(each.startswith(wording.ALREADY_USED) for each in reasons):
            step = f"{wording.new_items_advice(study.protocol)}."
        elif wording.CUT_PROMPT in reasons:
            step = "give the server a larger window, and run the same command again. The holdout still counts."
        elif failed == ["no_errors"] and study.errors_to_retry == study.errors:
            step = f"{_lower(ADVICE_ON_ERRORS)} The holdout still counts."
        elif failed:
            step = f"find out on development items why {' and '.join(failed)} failed. {self._new_holdout}"
        else:
            step = f"name one version of the model, and one provider. {self._new_holdout}"
        return COULD_NOT_TELL, f"For {self._pair}, {'; '.join(reasons)}.", step

    def _worse(self) -> tuple[str, str, str] | None:
        result, sides = self._result, self._sides
        if not (result.margin and result.high < 0 and _loses_the_margin(result) and not _is_significant(result)):
            return None
        why = (
            f"{sides.subject} scores {-result.difference * 100:.1f} points below {sides.other}{sides.scope}, where the "
            f"margin is {points(result.margin)}. In truth {_ruled_out(result)}"
        )
        return WORSE, why, f"keep {sides.other}. {self._try_again()}"

    def _blind(self) -> tuple[str, str, str] | None:
        """These reasons say that the test could not see what it needed to."""
        result, sides = self._result, self._sides
        if self._turns_on_unknown_outcomes():
            return COULD_NOT_TELL, f"For {self._pair}, {wording.Sentences.UNKNOWN}.", self._against_unknown_outcomes()
        if wording.NEAR_CHANCE in result.withheld:
            chance = result.chance_level or 0.0
            why = (
                f"{sides.other} scores {result.b_score or 0:.1%}{sides.scope}, and a constant reply would score "
                f"{chance:.1%}. That leaves no room for a loss of {points(result.margin or 0.0)} to show."
            )
            return COULD_NOT_TELL, why, f"{_lower(advice_near_chance(chance))} {self._new_holdout}"
        if _is_significant(result):
            return COULD_NOT_TELL, f"For {self._pair}, {wording.REPLICATION}.", _lower(self._new_holdout)
        if result.margin is None and not (result.a_only or result.b_only):
            why = f"{sides.subject} and {sides.other}{sides.scope} scored the same on every item."
            step = f"to show that one can replace the other, set policy.margin. {self._new_holdout}"
            return COULD_NOT_TELL, why, step
        return None

    def _turns_on_unknown_outcomes(self) -> bool:
        """They did if the test passed as scored, or they are many beside the margin or beside what the test lacked."""
        result = self._result
        if rules_of(self._study).SENTENCES.UNKNOWN in result.withheld:
            return True
        share = ((result.a_unknown or 0) + (result.b_unknown or 0)) / result.n
        lacking = -(result.margin or 0.0) - result.low if result.margin or result.difference > 0 else result.high
        return not _is_significant(result) and share > max(min(lacking / 2, result.margin or 1.0), 0.0)

    def _against_unknown_outcomes(self) -> str:
        failed_calls = sum(entry.errors - (entry.own_failures or 0) for entry in self._cells)
        unknown = sum(entry.unknown or 0 for entry in self._cells)
        if failed_calls and 2 * failed_calls >= unknown:
            return (
                f"{_lower(ADVICE_ON_ERRORS)} The holdout still counts. If they fail each time, as under a content "
                "filter, it takes another provider or a larger holdout."
            )
        return f"{_lower(advice_on_unknown(self._cells, unknown))} {self._new_holdout}"

    def _undecided(self) -> tuple[str, str, str]:
        result = self._result
        why = [f"{self._pair}: {_ruled_out(result)}"]
        why += ["It stopped early, once a claim at this size had become very unlikely."] if result.stopped_early else []
        why += [what_would_settle_it(self._study, result)] if result.mean_square is not None else []
        if _loses_the_margin(result):
            step = _lower(self._try_again())
        elif self._mostly_failed or (result.margin and result.difference < -result.margin / 2):
            step = f"run a larger holdout, or else {_lower(self._try_again())}"
        else:
            step = f"run a larger holdout. {self._new_holdout}"
        return TOO_LITTLE_DATA, " ".join(why), step

    def _try_again(self) -> str:
        if self._mostly_failed:
            return f"Mend the failures of {self._sides.subject} on development items. {self._new_holdout}"
        return f"Look for a setup that loses less on development items. {self._new_holdout}"


def _cells_of(study: StoredStudy, index: int) -> list[Summary]:
    pairing = study.protocol.comparisons[index]
    return [entry for entry in study.summary if entry.cell in (*pairing.a_cells, *pairing.b_cells)]


def _failure_lines(cells: Sequence[Summary]) -> list[str]:
    failed = [f"{entry.cell} on {counted(entry.own_failures, 'item')}" for entry in cells if entry.own_failures]
    return [f"Failed: {some(failed)}, as by a crash or a timeout. Those score 0."] if failed else []


def _not_significant(result: Comparison) -> str:
    return wording.NOT_SIGNIFICANT.format(p=result.p_adjusted, threshold=result.threshold)


def _is_significant(result: Comparison) -> bool:
    return max(result.p_adjusted, result.p_if_answered or 0.0) <= result.threshold


def _loses_the_margin(result: Comparison) -> bool:
    return result.margin is not None and result.difference <= -result.margin + 1e-9


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def outlook_lines(study: StoredStudy, at_most: int) -> list[str]:
    """For the first comparisons that are open, says what the data rule out and how much would settle it."""
    unsettled = [
        each for each in study.comparisons if each.mean_square is not None and each.p_adjusted > each.threshold
    ]
    shown = sorted(unsettled, key=lambda each: each.margin is None)[:at_most]
    return [f"{each.a} against {each.b}: {_ruled_out(each)} {what_would_settle_it(study, each)}" for each in shown]


def _ruled_out(result: Comparison) -> str:
    low, high = f"{abs(result.low) * 100:.1f}", f"{abs(result.high) * 100:.1f}"
    if result.high < 0:
        return f"the loss may be anything from {high} to {low} points."
    if result.low > 0:
        return f"the lead may be anything from {low} to {high} points."
    return f"it may be up to {low} points worse, or up to {high} points better."


def what_would_settle_it(study: StoredStudy, result: Comparison) -> str:
    is_holdout = study.protocol.phase is Phase.HOLDOUT
    threshold = result.threshold / 2 if is_holdout else result.threshold  # the ledger halves it for the next one
    weight = 1.0
    if result.weigh == "items" and result.planned_items and result.planned_groups and result.largest_group:
        weight = result.planned_items / result.planned_groups / result.largest_group
    test = Test(result.method, result.margin, threshold / len(study.comparisons), (weight,))
    groups, unit = result.groups or 0, "items" if result.groups == result.n else "groups"
    if _loses_the_margin(result):
        needed = sizing.as_text(sizing.round_size(USUAL_RATES, test, USUAL_POWER, at_least=groups + 1))
        return (
            "The loss so far is no smaller than the margin, so a claim is unlikely. "
            f"If the two are in truth equal, about {needed} {unit} would show that."
        )
    if result.margin is None and abs(result.difference) < 1e-9:
        return "No difference was seen. To show that one can replace the other, test a margin."
    lead = abs(result.difference) if result.margin is None else result.difference
    rates = Rates.with_moments(lead, result.mean_square or 0.0)
    size = sizing.round_size(rates, test, USUAL_POWER, at_least=(result.planned_groups or groups) + 1)
    if size is None:
        return f"At these rates, more than {sizing.MAX_GROUPS} {unit} would be needed to settle it."
    return f"If these rates hold, {'a new holdout of ' if is_holdout else ''}about {size} {unit} would settle it."
