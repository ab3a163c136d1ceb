"""The family `data_statistics`, which asks for a statistic of a few rows of a real table, to one decimal."""

import csv
import importlib.util
import io
import random
import re
import statistics
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from recbench.core.values import sha256_json
from recbench.data.readers.formats import read_table
from recbench.data.readers.table import TableFile
from recbench.plugins import Item, Local, Phase, Source, UsageError, UserPath
from recbench.suites.routing.drawing import Draft, Sampled, SourceRecord

IRIS_SHA256 = "e99d1906fccb6eb3b3810e9647ea279a86833f0779c388514ff4c53170900c83"
MAX_ROWS = 5000
_IRIS_COLUMNS = ("sepal_length", "sepal_width", "petal_length", "petal_width")
_STATISTICS: dict[str, Callable[[list[Decimal]], Decimal]] = {
    "mean": statistics.mean,
    "median": statistics.median,
    "sum": lambda values: sum(values, Decimal(0)),
    "maximum": max,
    "minimum": min,
}
_QUESTIONS = (
    'What is the {statistic} of "{column}"{where}, to one decimal?',
    'Give the {statistic} of the column "{column}"{where}, rounded to one decimal.',
)
_NUMBER = re.compile(r"[-+]?(?:\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d)?")
_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?"}


class DataStatistics(Sampled):
    KIND: ClassVar[str] = "data_statistics"
    CHECKER: ClassVar[str] = "number"

    path: Local[UserPath | None] = None
    """A table with a header and a numeric column. Unset, Fisher's Iris as scikit-learn ships it."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")

    def source(self, phase: Phase) -> Source:
        if self.path is None:
            rows = _iris()
        else:
            rows = [row.values for row in islice(read_table(TableFile(self.path, is_whole=False)), MAX_ROWS)]
        columns = {name: [str(row.get(name, "")).strip() for row in rows] for name in rows[0]}
        numbers = {name: found for name, values in columns.items() if (found := self._numbers(name, values))}
        if not numbers:
            raise UsageError(f"{self.path} has no numeric column.", "Give a table with a header and numbers.")
        labels = [name for name, values in columns.items() if name not in numbers and 1 < len(set(values)) <= 12]
        return [
            {
                "row": at,
                "numbers": {_plain(name): values[at] for name, values in islice(numbers.items(), 6) if values[at]},
                "label": [_plain(labels[0]), _plain(columns[labels[0]][at])] if labels else None,
            }
            for at in range(len(rows))
        ]

    def draw(self, rng: random.Random, records: list[SourceRecord]) -> Draft | None:
        shown = rng.sample(records, min(6, len(records)))
        columns = sorted(set.intersection(*(set(row["numbers"]) for row in shown)))
        if not columns:
            return None
        columns = sorted(rng.sample(columns, min(2, len(columns))))
        column, statistic = rng.choice(columns), rng.choice(list(_STATISTICS))
        label = shown[0]["label"] if rng.random() < 0.5 else None
        counted = [row for row in shown if label in (None, row["label"])]
        value = _STATISTICS[statistic]([Decimal(row["numbers"][column]) for row in counted])
        if len(counted) < 2 or abs(value * 100) % 10 == 5:  # a tie would turn on the rule for rounding
            return None
        output = io.StringIO()
        # A row's label is None, or the name of a column and its value there.
        table = [columns + (shown[0]["label"] or [])[:1]]
        table += [
            [row["numbers"][name] for name in columns] + (row["label"] or [])[1:]
            for row in rng.sample(shown, len(shown))
        ]
        csv.writer(output, lineterminator="\n").writerows(table)
        where = ' over the rows where "{}" is "{}"'.format(*label) if label else ""
        question = rng.choice(_QUESTIONS).format(statistic=statistic, column=column, where=where)
        identity = [sorted(row["row"] for row in counted), column, statistic]
        return Draft(output.getvalue().rstrip("\n"), question, str(one_decimal(value)), identity=identity)

    def checker_options(self, item: Item) -> dict[str, Any]:
        return {
            "question": item.input.context,
            "agrees": lambda value, truth: abs(value) < 10**26 and one_decimal(value) == truth,
        }

    def limitations(self) -> list[str]:
        return ["The questions of data_statistics share rows of one table, so they are not fully independent."]

    def _numbers(self, name: str, values: list[str]) -> list[str] | None:
        values = ["" if value.lower() in _MISSING else value for value in values]
        with_commas = [value for value in values if "," in value]
        grouped = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", value) for value in with_commas)
        if with_commas and grouped and not any("." in value or value.count(",") > 1 for value in values):
            raise UsageError(
                f"In {self.path}, {with_commas[0]} in the column {name} reads two ways: with a decimal comma, "
                "or with a thousands separator.",
                "Save the numbers with decimal points and no separators.",
            )
        values = [value.replace(",", "" if grouped else ".") for value in values]
        numeric = any(values) and all(_NUMBER.fullmatch(value) for value in values if value)
        return [value and f"{Decimal(value):f}" for value in values] if numeric else None


def one_decimal(value: Decimal) -> Decimal:
    return value.quantize(Decimal("0.1"), ROUND_HALF_UP)


def _plain(text: str) -> str:
    return " ".join(text.replace('"', "'").split())


def _iris() -> list[SourceRecord]:
    """Reads scikit-learn's file, since importing the package takes a second. Its first line has counts and species."""
    package = importlib.util.find_spec("sklearn")
    path = Path(str(package and package.origin)).parent / "datasets" / "data" / "iris.csv"
    first, *lines = csv.reader(path.read_text().splitlines() if path.is_file() else [""])
    rows = [dict(zip(_IRIS_COLUMNS, line, strict=False)) | {"species": first[2 + int(line[4])]} for line in lines]
    if sha256_json(rows) != IRIS_SHA256:
        raise UsageError("The pinned Iris table was not found.", "Run `pip install scikit-learn`, or set family.path.")
    return rows
