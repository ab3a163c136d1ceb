"""Finds the rows of a file that are not separate evidence."""

from recbench.console import note
from recbench.core.item import Phase
from recbench.families.questions.file import Question

_MOST_NAMED = 10


class Dependence:
    def __init__(self, file: object) -> None:
        self._file = file
        self._places: dict[int, str] = {}
        self._duplicates: list[str] = []
        self._groups: dict[Phase, set[int]] = {phase: set() for phase in Phase}

    def add(self, question: Question, phase: Phase | None) -> None:
        content = hash((question.context, question.question))
        if content in self._places:
            self._duplicates.append(f"{question.row.place} repeats {self._places[content]}")
        else:
            self._places[content] = question.row.place
        if phase and (group := question.group or question.context.strip()):
            self._groups[phase].add(hash(group))

    def note_duplicates(self) -> None:
        if self._duplicates:
            more = f"; and {len(self._duplicates) - _MOST_NAMED} more" if self._duplicates[_MOST_NAMED:] else ""
            note(
                f"Warning: {self._file} has duplicate rows, with the same context and question: "
                f"{'; '.join(self._duplicates[:_MOST_NAMED])}{more}. A comparison counts only the first of each."
            )

    def note_divided_groups(self) -> None:
        if divided := self._groups[Phase.DEVELOPMENT] & self._groups[Phase.HOLDOUT]:
            note(
                f"Warning: the split column of {self._file} puts {len(divided)} groups (documents) in both phases, so "
                "the holdout has documents that development has seen. family.holdout_share keeps each on one side."
            )
