"""The words for what a person's labels show. They are derived from the stored marks whenever a study is read."""

from recbench.analysis.labels import Labelling, LabelResult
from recbench.core.item import Phase
from recbench.formats import wording
from recbench.formats.labels import StoredLabels
from recbench.formats.sides import Sides, confidence_of, counted, points, signed_points
from recbench.formats.study import StoredStudy
from recbench.report.slices import cut_short
from recbench.report.verdicts import Verdict
from recbench.systems.details import Table


class Labels:
    def __init__(self, study: StoredStudy, labelling: Labelling, stored: StoredLabels) -> None:
        self._study, self._marks, self._changes = study, stored.marks, stored.changes
        self._labelling = labelling
        self._results = [self._labelling.result(test, self._marks) for test in self._labelling.tests]
        self.claimed = [claim.comparison for claim in study.claim_data]
        self.contradicted = [index for index in self.claimed if (own := self._results[index]) and own.fails]
        """Both lists have the places of comparisons."""
        self.confirm_every_claim = all((own := self._results[index]) and own.holds for index in self.claimed)

    def verdict(self, index: int) -> Verdict:
        result, test = self._results[index], self._labelling.tests[index]
        lines = self._figures(index, result) if result else []
        marked = {key: score for key, score in test.checkers_marks.items() if key in self._marks}
        if result and result.is_near_chance and not result.fails:
            lines.append(f"Chance: by the labels, {wording.NEAR_CHANCE}.")
        if marked:
            same = sum(self._marks[key] == (score == 1) for key, score in marked.items())
            share = same / len(marked)
            lines.append(f"Checker: it agrees with {same} of {counted(len(marked), 'mark')} ({share:.1%}).")
        if self._changes:
            lines.append(f"Changed: {counted(self._changes, 'mark')}, by a later sheet, after a result had been shown.")
        if index in self.contradicted:
            lines.append("Next: do not rely on the claim. Read where the labels and the checker differ, and mend that.")
        elif not (result and (result.holds or result.fails)):
            lines.append(f"Next: {self._next_step(index)}")
        return Verdict(self._finding(index, result), lines)

    def differences(self) -> Table:
        """It names no side, since the person may go on with the sheet."""
        rows = [
            [row.id, _short(row.asked.question), _short(said.text), "right" if mark else "wrong", f"{said.score:.2g}"]
            for row in self._labelling.rows
            for key, said in row.replies.items()
            if (mark := self._marks.get(key)) is not None and said.score is not None and mark != (said.score == 1)
        ]
        columns = ["row id", "question", "reply", "label", "checker's score"]
        return Table("Where the labels and the checker differ", columns, rows, is_minor=True)

    def _finding(self, index: int, result: LabelResult | None) -> str:
        comparison = self._study.comparisons[index]
        sides = Sides(self._study.protocol, index, comparison, is_turned=self._labelling.tests[index].is_turned)
        other, margin = sides.other + sides.scope, comparison.margin and points(comparison.margin)
        statement = f"{sides.subject} " + (
            f"loses at most {margin} to {other}" if margin else f"is better than {other}"
        )
        holds, fails = (result.holds, result.fails) if result else (False, False)
        if index in self.claimed:
            verb = "confirm" if holds else "contradict" if fails else "neither confirm nor contradict"
            return f"A person's labels {verb} the claim that {statement}."
        verb = "support" if holds else "contradict" if fails else "do not settle"
        is_holdout = self._study.protocol.phase is Phase.HOLDOUT
        why = "labels only check the study's own" if is_holdout else "development items were open to tuning"
        return f"A person's labels {verb} the idea that {statement}. That is no claim, since {why}."

    def _figures(self, index: int, result: LabelResult) -> list[str]:
        comparison, groups = self._study.comparisons[index], len(self._labelling.tests[index].groups)
        difference = " to ".join(dict.fromkeys(map(signed_points, (result.least, result.most))))
        unknown = f"Unknown: {counted(result.unknown, 'outcome')}, for lack of a mark, after a failed call or at the "
        return [
            f"Score: {result.scores[0]:.1%} against {result.scores[1]:.1%}, a difference of {difference} points by the "
            f"labels ({confidence_of(comparison)} interval "
            f"{signed_points(result.low)} to {signed_points(result.high)}), and of "
            f"{signed_points(result.checkers_difference)} by the checker on the same items.",
            *([f"{unknown}token limit. Each counts against a verdict either way."] if result.unknown else []),
            f"Data: {counted(result.items, 'item')} in the first {result.groups} of {counted(groups, 'group')}, "
            "with equal replies as ties.",
            f"Test: betting, with an adjusted p of {result.p:.4g} against a threshold of {comparison.threshold:.4g}.",
        ]

    def _next_step(self, index: int) -> str:
        needed = {key for own in self._labelling.tests[index].to_mark for _, key, _ in own} - self._marks.keys()
        if unmarked := [row.id for row in self._labelling.rows if not needed.isdisjoint(row.replies)]:
            return f"mark {counted(len(unmarked), 'more row')}, from {unmarked[0]} on."
        without = ", without policy.stop_early" if self._study.comparisons[index].stopped_early else ""
        return f"every row is marked, so only a larger study can settle it{without}."


def _short(text: str) -> str:
    return cut_short(" ".join(text.split()))
