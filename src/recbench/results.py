"""A stored study, as Python code sees it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbench.core import AXES
from recbench.core.errors import UsageError
from recbench.formats.reading import read_rows, read_study
from recbench.formats.study import Comparison, study_file
from recbench.process import restored
from recbench.verify.findings import Findings

if TYPE_CHECKING:
    from pandas import DataFrame

StrPath = str | os.PathLike[str]


class Study:
    """What `recbench.run` and `recbench.load` return."""

    def __init__(self, path: Path, code: Sequence[Path] = ()) -> None:
        """`code` has the user's files that this process has just run the study with."""
        self.path = study_file(path).absolute().parent
        """The study's folder."""
        self._stored, self._code = read_study(path), list(code)

    def __repr__(self) -> str:
        return f"<recbench study {self.path.name}: {'; '.join(self._stored.results()[:8])}>"

    @property
    def claims(self) -> list[str]:
        """The sentences that the evidence carries. Only a holdout has any."""
        return list(self._stored.claims)

    @property
    def limitations(self) -> list[str]:
        return list(self._stored.limitations)

    def rows(self) -> "DataFrame":
        """The keys of rows.jsonl, the cell's axes, and a column for each of the user's own."""
        records, labels = [], []
        for row in read_rows(self.path):
            cell = self._stored.protocol.cell[row.cell]
            record = {"cell": row.cell, **{axis: getattr(cell, axis) for axis in AXES}, **row.plain()}
            labels.append(record.pop("labels"))
            records.append(record)
        frame, own = _frame(records), _frame(labels)
        return frame.join(own.rename(columns={name: f"data.{name}" for name in own if name in frame}))

    def summary(self) -> "DataFrame":
        """One line for each cell."""
        return _frame([entry.plain() for entry in self._stored.summary])

    def comparisons(self) -> "DataFrame":
        """One line for each paired comparison."""
        return _frame([each.plain() for each in self._stored.comparisons], list(Comparison.model_fields))

    def verify(
        self, *, replay: int | str = 0, code: StrPath | Sequence[StrPath] = (), overrides: str | Sequence[str] = ()
    ) -> Findings:
        """As `recbench verify`. The result is true if the study is intact, and lists its `failures` if not."""
        files = [code] if isinstance(code, str | os.PathLike) else code
        overrides = [overrides] if isinstance(overrides, str) else overrides
        return verify(self.path, str(replay), [*self._code, *(Path(file).expanduser() for file in files)], overrides)


def verify(path: Path, replay: str, code: Sequence[Path], overrides: Sequence[str]) -> Findings:
    from recbench.verify.study import verify_study

    count = replay_count(replay)
    with restored():
        findings = verify_study(path, code)
        if count and not findings.failure_count:
            from recbench.replay import replay as replay_study

            replay_study(study_file(path), count, overrides, code, findings)
    return findings


def replay_count(text: str) -> int:
    if text == "all":
        return 2**62
    if not (text.isascii() and text.isdigit()):
        raise UsageError(f"replay cannot be {text!r}.", "Give a number of calls, or `all`.")
    return int(text)


def _frame(records: list[dict[str, Any]], columns: list[str] | None = None) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(records, columns=columns)
