"""What every view of a study opens with: the claim, the provisional pick, or why there is neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recbench.core.item import Phase
from recbench.formats import wording
from recbench.formats.study import Study
from recbench.report.arms import Arms
from recbench.report.outlook import outlook_lines
from recbench.report.pick import Ranking, points, token_change
from recbench.report.verdict import verdict_lines

PROVISIONAL = "This pick is provisional, since development items make no claims."
_MOST_WITHHELD = 3


@dataclass(frozen=True)
class NextStep:
    """How to confirm a pick. Only the run itself can say, since a study does not record its command."""

    advice: str
    command: str | None = None
    remarks: Sequence[str] = ()


class Answer:
    def __init__(self, study: Study, folder: Path) -> None:
        self.study, self.folder = study, folder
        self.arms = Arms(study, folder)
        self.is_holdout = study.protocol.phase is Phase.HOLDOUT
        self.ranking = None if self.is_holdout else Ranking(study, self.arms)
        self.pick = self.ranking.pick if self.ranking else None

    def verdicts(self) -> list[str]:
        """The first is the headline."""
        if self.pick:
            return [str(self.pick)]
        if self.ranking and self.ranking.matches:
            return [f"No pick: {self.ranking.why_no_pick()}"]
        if self.ranking and self.study.comparisons:
            return [f"No claim: {wording.DEVELOPMENT}."]
        lines = verdict_lines(self.study)
        if self.ranking and len(self.arms.all) == 1:
            [arm] = self.arms.all
            return [f"{arm.name} gets {arm.totals.right}/{arm.totals.n} right. {lines[0]}"]
        shown = len(self.study.claims) + _MOST_WITHHELD
        if len(lines) > shown + 1:
            return [*lines[:shown], "The report gives the reasons for the other comparisons that make no claim."]
        return lines

    def other_verdicts(self) -> list[str]:
        """What `verdicts` and `what_to_do` leave unsaid about the comparisons."""
        said = {*self.verdicts(), *self.what_to_do()}
        return [line for line in (*verdict_lines(self.study), *outlook_lines(self.study)) if line not in said]

    def claims_in_short(self) -> list[str]:
        """As headings. The stored sentence has each claim's scope and figures."""
        lines = []
        for claim in self.study.claim_data:
            result = self.study.comparisons[claim.comparison]
            if result.margin is None:
                lines.append(f"{claim.subject} is better than {claim.other}, by {claim.difference * 100:.1f} points.")
            else:
                tokens = f", with {token_change(result.token_ratio)} tokens" if result.token_ratio is not None else ""
                lines.append(f"{claim.subject} is no worse than {claim.other} within {points(result.margin)}{tokens}.")
        return lines

    def summary(self) -> str:
        """The verdict where there is room for one paragraph."""
        if self.pick:
            return f"Provisional pick. {self.pick}"
        return f"Claim: {' '.join(self.claims_in_short())}" if self.study.claims else self.verdicts()[0]

    def what_to_do(self) -> list[str]:
        """After a holdout that withheld a claim."""
        study = self.study
        if not self.is_holdout or (study.comparisons and len(study.claims) == len(study.comparisons)):
            return []
        new_items = wording.new_items_advice(study.protocol)
        if not study.comparisons:
            return [f"Next: name two sides, as in system=raw,bm25. These items are now used, so {new_items}."]
        if any(wording.is_about_used_items(reason) for each in study.comparisons for reason in each.withheld):
            return [f"Next: {new_items}."]
        if study.errors:
            return ["Next: run the same command again. It retries the rows that failed, and the holdout still counts."]
        if failed := [gate.name for gate in study.gates if not gate.passed]:
            return [f"Next: find out on development items why {' and '.join(failed)} failed. Then {new_items}."]
        lines = [
            f"{each.a} against {each.b} stopped after {each.groups} of {each.planned_groups} groups, once its outcome "
            "was settled."
            for each in study.comparisons
            if each.withheld and each.stopped_early
        ][:_MOST_WITHHELD]
        lines += outlook_lines(study, _MOST_WITHHELD)
        return [*lines, f"Next: these items are used up, and no run can add to them. For a new holdout, {new_items}."]
