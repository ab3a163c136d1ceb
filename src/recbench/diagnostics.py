"""Derives from a study's rows all that no claim rests on: the causes of misses, and the figures that explain a result.

recbench derives them whenever it reads a study, so a new diagnostic needs no new format. The files also get a copy of
each, for programs that read them directly, and the verifier holds those copies to what is derived here.
"""

import math
import statistics
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from pydantic import ValidationError

from recbench.components import PLUGIN, code_sha256, component_class
from recbench.core.errors import Damaged, UsageError
from recbench.core.messages import Stop, Usage
from recbench.core.row import Row, is_refused
from recbench.core.values import sha256_text
from recbench.formats.protocol import SystemPin
from recbench.formats.reading import read_rows, rules_of
from recbench.formats.study import (
    PROMISED_IN_A_ROW,
    PROMISED_IN_A_STUDY,
    PROMISED_IN_A_SUMMARY,
    ROWS_FILE,
    StoredStudy,
    Summary,
)
from recbench.scorers.json_values import value_in
from recbench.scorers.text import canonical
from recbench.systems.base import System
from recbench.systems.details import Cause, Details, Figures, Flag, Setup, Table, Totals

GENERAL_CAUSES = {
    "bad_format": Cause(
        "bad format", "The reply was empty or cut off, or had the answer or a request in a form that does not count."
    ),
    "token_limit": Cause("token limit", "The reply ended at model.max_new_tokens before it gave an answer."),
    "refusal": Cause("refusal", "The server marked the reply as a refusal."),
    "execution_error": Cause("execution error", "A model call or the system failed. The item counts as wrong."),
}
_OF_A_SCORERS_MODEL = {
    "judged_wrong": Cause("judged wrong", "The model that scores the replies did not accept this one."),
    "no_verdict": Cause("no verdict", "The model that scores the replies gave no verdict, so the outcome is unknown."),
}
_OF_JSON = {
    "not_json": Cause("not JSON", "The reply is not one JSON value, alone or in a code fence."),
    "other_value": Cause("other value", "The reply is JSON, of another value than the expected one."),
}


class CellDiagnosis(Totals):
    def __init__(self, setup: Setup, system: type[System] | None, known_causes: Collection[str] | None = None) -> None:
        """`system` is None for a plugin whose code was not given.

        To check an older study's copies, pass the causes that it knew as `known_causes`. Newer ones are then skipped.
        """
        super().__init__(setup, system or System)
        self.has_code = system is not None
        plugins_own = self.details.CAUSES | Details.CAUSES if setup.pin.kind == PLUGIN else {}
        self._all_causes = self.details.CAUSES | plugins_own | GENERAL_CAUSES
        self._all_causes |= _OF_A_SCORERS_MODEL if setup.family and setup.family.models else {}
        self._expects_json = setup.family is not None and setup.family.checker == "json"
        self._all_causes |= _OF_JSON if self._expects_json else {}
        known = self._all_causes if known_causes is None else {*known_causes, *plugins_own}
        self.causes = {name: cause for name, cause in self._all_causes.items() if name in known}
        self._counts: Counter[str] = Counter()
        self._causes: Counter[str | None] = Counter()
        self._latencies = array("d")

    def details_of(self, row: Row) -> Details:
        """Raises `ValidationError` if the row's details are not of the system's class."""
        stored = {name: row.others[name] for name in self.details.model_fields if name in row.others}
        try:
            return self.details.model_validate(stored)
        except ValidationError:
            if stored or row.has_output:
                raise
        return Details()  # the system failed before it recorded any

    def cause(self, row: Row, details: Details) -> str | None:
        if row.correct:
            return None
        is_text_for_json = self._expects_json and not (row.expected_calls or row.tool_calls)
        is_not_json = is_text_for_json and value_in(self.setup.prompt.final_answer(row.reply)) is None
        general = {
            "execution_error": row.error is not None,
            "no_verdict": row.no_verdict is not None,
            # The start of a JSON value is no answer, as the start of a sentence may be.
            "token_limit": row.is_cut_off(self.setup.prompt) or (is_not_json and row.is_miss_at_limit),
            "bad_format": not row.has_output,
            "refusal": is_refused(row.calls),
            "not_json": is_not_json,
            # The other causes look for the answer's own words.
            "judged_wrong": bool(row.scorer_calls),
            "other_value": is_text_for_json,
        }
        for name in chain((name for name, fits in general.items() if fits), details.causes(row, self.setup)):
            if name in self.causes:
                return name
            if name not in self._all_causes:
                raise UsageError(
                    f"The details of {self.setup.cell.system} name the cause {name!r}.", "Add it to their CAUSES."
                )
        return "wrong_answer"

    def row_figures(self, row: Row, details: Details) -> Figures:
        """Returns the keys that a row has besides its own and its details."""
        promised = {key: value for key, value in PROMISED_IN_A_ROW.items() if key not in self.details.model_fields}
        general = {"canonical_sha256": sha256_text(canonical(row.reply))}
        if not self.has_code:
            return general
        own = details.figures(row, self.setup)
        own = {name: None if _is_undefined(value) else value for name, value in own.items()}
        self.require_new([*self.details.model_fields, *own], [*Row.model_fields, *general, "cause"])
        return promised | general | {"cause": self.cause(row, details)} | own

    def add_row(self, row: Row, details: Details) -> None:
        self.add({name: value for name, value in details.counts(row, self.setup).items() if not _is_undefined(value)})
        self._causes[self.cause(row, details)] += 1
        counts = self._counts
        counts["format_exact"] += row.format_exact
        counts["malformed_tool_calls"] += any(call.tool_error is not None for call in row.calls)
        counts["completed"] += row.error is None and all(call.stop in (Stop.END, Stop.TOOL_CALLS) for call in row.calls)
        for call in row.calls:
            counts["calls"] += 1
            counts["reused_calls"] += call.reused
            counts["failed_attempts"] += len(call.attempts)
            for name, count in call.usage:
                counts[name] += count
            if not call.reused and call.error is None:
                self._latencies.append(call.latency_s)

    def summary(self) -> Figures:
        """Returns the keys that the cell's summary has besides its own."""
        counted = ("format_exact", "malformed_tool_calls", "calls", "reused_calls", "failed_attempts")
        general: Figures = {name: self._counts[name] for name in (*counted, *Usage.model_fields)}
        general["completion_rate"] = self._counts["completed"] / max(self.rows, 1)
        general |= {"latency_p50_s": self._latency(50), "latency_p95_s": self._latency(95)}
        if not self.has_code:
            return general
        own = self.details.summary(self)
        self.require_new(own, [*Summary.model_fields, *general, "causes"])
        return PROMISED_IN_A_SUMMARY | general | {"causes": {name: self._causes[name] for name in self.causes}} | own

    def _latency(self, percentile: int) -> float | None:
        if len(self._latencies) < 2:
            return next(iter(self._latencies), None)
        return statistics.quantiles(self._latencies, n=100, method="inclusive")[percentile - 1]

    def require_new(self, names: Iterable[str], taken: Collection[str]) -> None:
        if clash := next((name for name in names if name in taken), None):
            raise UsageError(
                f"The details of {self.setup.cell.system} have the key {clash}, which recbench uses itself.",
                "Give it another name.",
            )


class Diagnosis:
    """The diagnostics of a stored study. It reads the rows once, when a cell is first asked for."""

    def __init__(self, study: StoredStudy, folder: Path, code: Sequence[Path] = ()) -> None:
        """`code` has the user's files that may be run. A plugin's own diagnostics are derived only with its file."""
        self.study, self.folder = study, folder
        self._cells = {setup.cell.name: CellDiagnosis(setup, system_class(setup.pin, code)) for setup in setups(study)}

    @cached_property
    def cells(self) -> dict[str, CellDiagnosis]:
        for row, cell, details in self.rows():
            cell.add_row(row, details)
        return self._cells

    def rows(self) -> Iterator[tuple[Row, CellDiagnosis, Details]]:
        for number, row in enumerate(read_rows(self.folder, self.study), 1):
            try:
                cell = self._cells[row.cell]
                details = cell.details_of(row)
            except (KeyError, ValidationError):
                raise Damaged(self.folder / ROWS_FILE, f"line {number} does not fit its cell") from None
            yield row, cell, details

    def row_values(self) -> Iterator[Figures]:
        """Yields each row as plain values, with its diagnostics."""
        return (row.plain() | cell.row_figures(row, details) for row, cell, details in self.rows())

    @cached_property
    def figures(self) -> dict[str, Figures]:
        """The whole summary of each cell. Where a plugin's code was not given, its stored copies stand in."""
        unrecorded = rules_of(self.study).UNRECORDED
        found = {
            entry.cell: entry.plain() | self._per_1000(entry) | self.cells[entry.cell].summary()
            for entry in self.study.summary
        }
        return {cell: {key: None if key in unrecorded else own[key] for key in own} for cell, own in found.items()}

    def _per_1000(self, entry: Summary) -> Figures:
        """Returns what 1,000 requests cost. A study without prices has no such figures."""
        protocol = self.study.protocol
        if not any(pin.is_priced for pin in protocol.models.values()):
            return {}
        costs = {"cost_per_1000": entry.cost, "cost_per_1000_without_cache": entry.cost_without_cache}
        is_known = not protocol.unpriced([protocol.cell[entry.cell]])
        return {name: 1000 * cost / entry.n if is_known and cost is not None else None for name, cost in costs.items()}

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Every cause that one of its systems can have, with the general ones last."""
        described = {name: cause for cell in self._cells.values() for name, cause in cell.causes.items()}
        names = dict.fromkeys(name for figures in self.figures.values() for name in figures.get("causes", ()))
        in_order = sorted(names, key=lambda name: name in GENERAL_CAUSES)
        return {name: described.get(name, Cause(name, "")) for name in in_order}

    def tables(self) -> list[Table]:
        return [table for details, cells in self._by_method("tables") for table in details.tables(self.study, cells)]

    def flags(self) -> list[Flag]:
        return [flag for details, cells in self._by_method("flags") for flag in details.flags(cells)]

    def _by_method(self, name: str) -> Iterator[tuple[type[Details], list[CellDiagnosis]]]:
        """Cells whose classes of details share that method are shown together."""
        together: dict[object, list[CellDiagnosis]] = {}
        for cell in self.cells.values():
            together.setdefault(getattr(cell.details, name).__func__, []).append(cell)
        return ((cells[0].details, cells) for cells in together.values())


def _is_undefined(figure: object) -> bool:
    return isinstance(figure, float) and not math.isfinite(figure)


def setups(study: StoredStudy) -> list[Setup]:
    calibrations = {each.cell: each for each in study.calibrations}
    return [Setup.of(study.protocol, cell, calibrations.get(cell.name)) for cell in study.protocol.cells]


def system_class(pin: SystemPin, code: Sequence[Path] = ()) -> type[System] | None:
    """Returns None for a plugin, unless `code` has the very file that the study used."""
    if pin.kind != PLUGIN:
        return component_class(System, {"kind": pin.kind})
    file = next((path for path in code if code_sha256(path) == pin.code_sha256), None)
    return component_class(System, {"kind": PLUGIN, "plugin": file}) if file else None


def study_figures(study: StoredStudy, cells: Iterable[CellDiagnosis]) -> Figures:
    """Returns the keys that `study.json` has besides its own."""
    found: Figures = dict(PROMISED_IN_A_STUDY)
    for details in dict.fromkeys(cell.details for cell in cells):
        found |= details.study_figures(study)
    return found
