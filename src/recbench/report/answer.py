"""What every view of a study opens with: the claim, the provisional pick, or why there is neither."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from recbench.analysis.labels import Labelling, labelling_of
from recbench.analysis.pick import Arms, Ranking, without_a_command
from recbench.core.item import Phase
from recbench.core.values import some
from recbench.diagnostics import Diagnosis
from recbench.formats import wording
from recbench.formats.labels import StoredLabels
from recbench.formats.study import NextStep, StoredStudy
from recbench.report.judges import judge_lines
from recbench.report.labels import Labels
from recbench.report.slices import Slices
from recbench.report.spending import bill_parts
from recbench.report.verdicts import NoClaim, Verdict, claim_verdict, outlook_lines

NOTHING_TO_COMPARE = "No claim: the study has nothing to compare."
PROVISIONAL = "This pick is provisional, since development items make no claims."
MOST_WITHHELD = 3
_BUT = "But:"
_SHARE = "share the study's folder, which holds your data. Anyone can check it with `recbench verify FOLDER`."
_LABEL = "have a person check the judge, on the blind sheet that `recbench label FOLDER` writes. Then"
_WITHOUT_DATA = ("Score:", "Unknown:", "Judge:", "Bill:", "Data:", "Test:", "Sides:", "Failed:", "Next:")
"""The labels of the lines that are made of figures and the protocol's names alone, as every finding is."""


class Answer:
    def __init__(self, study: StoredStudy, folder: Path, code: Sequence[Path] = ()) -> None:
        """`code` has the user's files that may be run."""
        self.study, self.folder = study, folder
        self.diagnosis = Diagnosis(study, folder, code)
        self.arms = Arms(study, folder)
        self.is_holdout = study.protocol.phase is Phase.HOLDOUT
        self.ranking = None if self.is_holdout else Ranking(study, self.arms)
        self.pick = self.ranking.pick if self.ranking else None

    @property
    def next_step(self) -> NextStep | None:
        """How to confirm the pick, if there is one."""
        if self.pick is None:
            return None
        stored = self.study.next_step
        return stored if stored and stored.pick == self.pick.name else without_a_command(self.pick)

    @cached_property
    def slices(self) -> Slices:
        return Slices(self.study, self.folder)

    @cached_property
    def bills(self) -> dict[str, dict[str, float]]:
        return bill_parts(self.study, self.folder, self.arms)

    @cached_property
    def about_the_judge(self) -> list[str]:
        return judge_lines(self.study, self.folder)

    @cached_property
    def labelling(self) -> Labelling:
        return labelling_of(self.study, self.folder)

    @cached_property
    def labels(self) -> Labels | None:
        """What a person's labels show, if the study has any."""
        stored = StoredLabels.beside(self.study, self.folder)
        return Labels(self.study, self.labelling, stored) if stored.readings else None

    @cached_property
    def alarms(self) -> list[Verdict]:
        """Labels that contradict a claim, and a regression gate that failed, come before all else."""
        found = list(map(self.labels.verdict, self.labels.contradicted)) if self.labels else []
        failures = [f"Regression: {line}" for line in self.study.regressions or ()]
        return found + ([Verdict("The regression gate failed.", failures)] if failures else [])

    @cached_property
    def verdicts(self) -> list[Verdict]:
        own = self._of_a_sweep(self.ranking) if self.ranking else self._of_a_holdout()
        unclaimed = list(map(self.labels.verdict, self._withheld)) if self.labels else []
        briefly = [Verdict(each.finding) for each in unclaimed[MOST_WITHHELD:]]
        return [*self.alarms, *own, *unclaimed[:MOST_WITHHELD], *briefly]

    def other_verdicts(self) -> list[str]:
        """Returns what `verdicts` leaves unsaid about the comparisons."""
        if not self.is_holdout:
            return [*withheld_lines(self.study), *outlook_lines(self.study, MOST_WITHHELD)]
        return withheld_lines(self.study) if len(self._withheld) > MOST_WITHHELD else []

    def verdicts_without_data(self) -> list[Verdict]:
        """Returns the verdicts in words that quote nothing from the user's data."""
        found = []
        for finding, lines in self.verdicts:
            has_lost = any(line.startswith(_BUT) for line in lines)
            caveat = _but("a part of the data, which the study's report names") if has_lost else []
            found.append(Verdict(finding, [*caveat, *(line for line in lines if line.startswith(_WITHOUT_DATA))]))
        return found

    def summary(self, verdicts: Sequence[Verdict] = ()) -> str:
        """Gives the findings of `verdicts`, or else its own, where there is room for one paragraph."""
        findings = [
            " ".join([verdict.finding, *(line for line in verdict.lines if line.startswith(_BUT))])
            for verdict in verdicts or self.verdicts
        ]
        at = len(self.alarms)
        return " ".join([*findings[:at], "Provisional pick.", *findings[at:]] if self.pick else findings)

    @property
    def _withheld(self) -> list[int]:
        return [index for index, each in enumerate(self.study.comparisons) if each.withheld]

    def _of_a_sweep(self, ranking: Ranking) -> list[Verdict]:
        if self.pick:
            match = self.pick.match
            return [Verdict(str(self.pick), _but(self._lost(match.arm.cells, match.rival.cells, self.pick.margin)))]
        if ranking.matches:
            return [Verdict(f"No pick: {ranking.why_no_pick()}")]
        if self.study.comparisons:
            return [Verdict(f"No claim: {wording.DEVELOPMENT}.")]
        scores = [f"{arm.name} gets {arm.totals.right}/{arm.totals.n} right. " for arm in self.arms.all]
        return [Verdict(f"{scores[0] if len(scores) == 1 else ''}{NOTHING_TO_COMPARE}")]

    def _of_a_holdout(self) -> list[Verdict]:
        study, found = self.study, []
        if not study.comparisons:
            new_items = wording.new_items_advice(study.protocol)
            step = f"Next: name two sides, as in system=raw,bm25. These items are now used, so {new_items}."
            return [Verdict(NOTHING_TO_COMPARE, [step])]
        labels, sharing = self.labels, self._after_a_claim()
        for number, claim in enumerate(study.claim_data):
            pairing, (finding, lines) = study.protocol.comparisons[claim.comparison], claim_verdict(study, number)
            own, rivals = (pairing.a_cells, pairing.b_cells)[:: 1 if claim.subject == pairing.a else -1]
            lines = [*_but(self._lost(own, rivals, pairing.margin)), *lines, *([] if number else sharing)]
            if labels and claim.comparison in labels.contradicted:
                found.append(Verdict(finding, ["Labels: they contradict this claim, as said above.", *lines]))
            else:
                found += [Verdict(finding, lines), *([labels.verdict(claim.comparison)] if labels else [])]
        for index in self._withheld[:MOST_WITHHELD]:
            pairing = study.protocol.comparisons[index]
            found.append(NoClaim(study, index).verdict(self._lost(pairing.a_cells, pairing.b_cells, pairing.margin)))
        if others := self._withheld[MOST_WITHHELD:]:
            found.append(Verdict(f"The report has the reasons for {len(others)} more without a claim."))
        return found

    def _after_a_claim(self) -> list[str]:
        """Labels that leave a claim open, or contradict it, have a next step of their own."""
        if self.labels:
            return [f"Next: {_SHARE}"] if self.labels.confirm_every_claim else []
        return [f"Next: {_LABEL} {_SHARE}" if self.study.protocol.judge else f"Next: {_SHARE}"]

    def _lost(self, cells: Sequence[str], rivals: Sequence[str], margin: float | None) -> str:
        return some(map(str, self.slices.losses(cells, rivals, margin or 0.0)), at_most=5)


def _but(lost: str) -> list[str]:
    return [f"{_BUT} it clearly lost on {lost}. The result holds only on average."] if lost else []


def command_line(arguments: Sequence[str]) -> str:
    """Writes a command of recbench for the user's shell, on one line."""
    is_off_the_path = sys.argv[0].endswith("__main__.py") and not shutil.which("recbench")
    program = [sys.executable, "-m", "recbench"] if is_off_the_path else ["recbench"]
    return " ".join(map(_for_the_shell, [*program, *arguments]))


def _for_the_shell(word: str) -> str:
    """Hydra's own quotes are easier to read inside double ones, where the shell then finds nothing to expand."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def withheld_lines(study: StoredStudy) -> list[str]:
    """Gives every stored reason for withholding a claim."""
    by_reasons: dict[tuple[str, ...], list[str]] = {}
    for result in study.comparisons:
        if result.withheld:
            margin = f" at a margin of {result.margin:g}" if result.margin else ""
            by_reasons.setdefault(result.withheld, []).append(f"{result.a} against {result.b}{margin}")
    return [
        f"No claim for {', '.join(names) if len(names) <= 3 else f'{len(names)} comparisons'}: {'; '.join(reasons)}."
        for reasons, names in by_reasons.items()
    ]
