"""What is said of a file's rows: an error at once, and each warning once for all the rows that earn it."""

from collections import Counter

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.inputs.reading import TableRow


class Remarks:
    def __init__(self, file: object) -> None:
        self.file = file
        self._first: dict[tuple[str, str], str] = {}
        self._counts: Counter[tuple[str, str]] = Counter()

    def error(self, row: TableRow, cause: str, fix: str) -> UsageError:
        return UsageError(f"{self.file}, {row.place}, {cause}.", fix)

    def warn(self, row: TableRow, what: str, advice: str = "") -> None:
        """`what` goes on from "has 3 rows with"."""
        self._first.setdefault((what, advice), row.place)
        self._counts[what, advice] += 1

    def print(self) -> None:
        for (what, advice), place in self._first.items():
            count = self._counts[what, advice]
            note(f"Warning: {self.file} has {count} rows with {what}; the first is at {place}. {advice}".strip())
