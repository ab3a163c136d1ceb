"""Verifies a study folder."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from recbench import tokens
from recbench.components import PLUGIN
from recbench.core.errors import Damaged, UsageError
from recbench.core.findings import Check, Findings
from recbench.core.item import Item, Phase
from recbench.core.record import Record, first_problem
from recbench.core.row import Call, Row
from recbench.core.values import sha256_json
from recbench.diagnostics import CellDiagnosis, setups, system_class
from recbench.files import parse_json, read_json, read_lines, require_file
from recbench.formats.messages import MESSAGES_FILE, StoredMessages
from recbench.formats.protocol import SystemPin
from recbench.formats.reading import rules_of, upgraded_row, upgraded_study
from recbench.formats.released.studies import NotItsFormat
from recbench.formats.study import ROWS_FILE, StoredStudy, Summary, study_file
from recbench.systems.base import System
from recbench.systems.details import Setup
from recbench.verify.conclusions import check_conclusions, expect_each
from recbench.verify.probes import check_probes
from recbench.verify.rows import Items, RowCheck
from recbench.verify.sums import Sums

R = TypeVar("R", bound=Record)


def verify_study(path: Path, code: Sequence[Path] = ()) -> Findings:
    """Raises `UsageError` for files that cannot be read as a study at all."""
    file, findings = study_file(path), Findings()
    stored = read_json(file)
    try:
        upgraded = _validated(StoredStudy, lambda: upgraded_study(stored, file), "study.json", findings)
        require_file(file.with_name(ROWS_FILE))
        if upgraded:
            _Verification(stored, *upgraded, file.parent, code, findings).run()
    except (UnicodeError, OverflowError) as error:
        raise Damaged(file.parent, f"it holds a value that no study can ({type(error).__name__})") from None
    if findings.failure_count:
        _name_changed_line_ends(file.parent, findings)
    return findings


def _name_changed_line_ends(folder: Path, findings: Findings) -> None:
    for path in (folder / ROWS_FILE, *folder.glob("sources/*.jsonl")):
        if path.is_file() and next(read_lines(path), b"").endswith(b"\r\n"):
            findings.failures.insert(
                0,
                f"{path.name}: its line ends are CRLF, as after a Git checkout on Windows, so its hash has changed. "
                "Add the line `*.jsonl -text` to .gitattributes, and check the study out again.",
            )
            findings.failure_count += 1
            return


def _validated(schema: type[R], newest: Callable[[], Any], where: str, findings: Findings) -> tuple[Any, R] | None:
    """Returns a stored value in the current format, plain and typed, or None after a failure."""
    try:
        raw = newest()
        return raw, schema.model_validate(raw)
    except NotItsFormat as error:
        findings.fail(where, "structure", str(error))
    except ValidationError as error:
        findings.fail(where, *first_problem(error))
    return None


class _Verification:
    """Hashes are checked on what is `stored`, and everything else on its upgrade, `raw`."""

    def __init__(
        self,
        stored: dict[str, Any],
        raw: dict[str, Any],
        study: StoredStudy,
        folder: Path,
        code: Sequence[Path],
        findings: Findings,
    ) -> None:
        self._stored, self._raw, self._study = stored, raw, study
        self._protocol, self._findings = study.protocol, findings
        self._code = code
        self._rows_file, self._messages = folder / ROWS_FILE, StoredMessages(folder / MESSAGES_FILE)
        self._items = Items(study.protocol, folder, code, findings)
        self._rows_digest = hashlib.sha256()
        self._made: set[int] = set()
        self._reused: dict[int, str] = {}

    def run(self) -> None:
        stored, protocol, findings, rules = self._stored, self._protocol, self._findings, rules_of(self._study)
        computed = {
            "protocol_sha256": sha256_json(stored["protocol"]),
            "payload_sha256": sha256_json({key: value for key, value in stored.items() if key != "payload_sha256"}),
        }
        findings.expect("study.json", stored, computed)
        findings.expect("protocol", stored["protocol"], {"tokenizer": {"name": tokens.NAME, "sha256": tokens.SHA256}})
        findings.require(protocol.format in rules.PROTOCOLS, "protocol", "format", "is newer than the study's")
        systems = {label: self._system(label, pin) for label, pin in protocol.systems.items()}
        entries = {entry.cell: entry for entry in self._study.summary}
        lines, totals, diagnoses = self._lines(), {cell.name: Sums(self._study, cell) for cell in protocol.cells}, []
        self._calibrations(entries)
        self._note_calls(check_probes(self._study, self._rows_file.parent, findings), "a probe")
        for setup in setups(self._study):
            entry = entries.get(setup.cell.name)
            diagnoses.append(CellDiagnosis(setup, systems[setup.cell.system], self._known_causes(entry)))
            self._cell(diagnoses[-1], entry, lines, totals[setup.cell.name])
        extra = sum(1 for _ in lines)
        findings.require(not extra, ROWS_FILE, "matrix", f"has {extra} rows after the last cell's")
        findings.expect("study.json", stored, {"rows_sha256": self._rows_digest.hexdigest()})
        for call, where in self._reused.items():
            findings.require(call in self._made, where, "reused", "no identical call was made in this holdout")
        check_conclusions(self._raw, self._study, totals, diagnoses, self._items, findings)
        if not findings.failure_count:
            rows = (parse_json(line, self._rows_file) for line in read_lines(self._rows_file))
            try:
                rules.check_own_figures(stored, rows, self._study, findings)
            except (LookupError, TypeError) as error:
                findings.fail(ROWS_FILE, "structure", f"a field is missing or of the wrong kind ({error!r})")

    def _system(self, label: str, pin: SystemPin) -> type[System] | None:
        declared = pin.settings.get("version") in (None, pin.version) or pin.kind == PLUGIN
        self._findings.require(declared, f"system {label}", "version", "is not the one in its settings")
        try:
            found = system_class(pin, self._code)
        except UsageError as error:
            self._findings.fail(f"system {label}", "settings", str(error))
            return None
        if found is None:
            digest = str(pin.code_sha256)[:12]
            self._findings.missing_code.append(f"the details of {label}, a system whose code has the digest {digest}")
        return found

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(read_lines(self._rows_file), 1):
            self._rows_digest.update(line)
            yield number, line

    def _cell(
        self, diagnosis: CellDiagnosis, entry: Summary | None, lines: Iterator[tuple[int, bytes]], totals: Sums
    ) -> None:
        protocol, cell, seen = self._protocol, diagnosis.setup.cell, 0
        items, wanted = self._items.of_rows(cell), protocol.families[cell.family].n * protocol.repeats
        if protocol.stops_early and entry:  # the stated number is held to the stopping rule once the rows are known
            wanted = min(wanted, max(entry.n, 0))
        for number, line in islice(lines, wanted):
            stored = self._messages.unpacked(parse_json(line, f"{self._rows_file}, line {number},"))
            item, repeat = next(items, (None, seen % protocol.repeats))
            seen += 1
            where = f"row {number} ({cell.name}{', ' + item.id if item else ''})"
            if row := self._row(diagnosis, where, stored, item, repeat):
                totals.add(row)
        totals.account.close()
        self._findings.require(seen == wanted, ROWS_FILE, "matrix", f"has {seen} of the {wanted} rows of {cell.name}")

    def _row(self, diagnosis: CellDiagnosis, where: str, stored: Any, item: Item | None, repeat: int = 0) -> Row | None:
        upgraded = _validated(Row, lambda: upgraded_row(stored, self._study), where, self._findings)
        if upgraded is None:
            return None
        (raw, row), check = upgraded, Check(self._findings, where)
        try:
            details = diagnosis.details_of(row)
        except ValidationError as error:
            self._findings.fail(where, *first_problem(error))
            return None
        rest = {key: value for key, value in stored.items() if key != "provenance_sha256"}
        check.expect(stored, {"provenance_sha256": sha256_json([self._protocol.sha256, rest])})
        RowCheck(self._study, diagnosis, self._items).check(raw, row, details, item, repeat, check)
        diagnosis.add_row(row, details)
        self._note_calls((*row.calls, *row.scorer_calls), where)
        return row

    def _note_calls(self, calls: Sequence[Call], where: str) -> None:
        """On a holdout, each call that is marked as reused must have been made in it."""
        for call in calls if self._protocol.phase is Phase.HOLDOUT else ():
            identity = hash((call.model_digest, call.settings_sha256, call.prompt_sha256, call.reply_sha256))
            if not call.reused:
                self._made.add(identity)
            elif identity not in self._made:
                self._reused.setdefault(identity, where)

    def _calibrations(self, entries: dict[str, Summary]) -> None:
        """Checks each calibration's rows and scores. Its system checks that the right model was then chosen."""
        protocol, findings = self._protocol, self._findings
        cells, computed = [cell for cell in protocol.cells if protocol.behaviour(cell).chooses_model], []
        for cell, stored, calibration in zip(cells, self._stored["routing"], self._study.calibrations, strict=False):
            size = protocol.families[cell.family].settings.get("calibration") if cell.measured else 0
            size = max(size, 0) if isinstance(size, int) else 0
            where = f"routing of {cell.name}"
            whole = len(calibration.evidence) == size * len(cell.candidates)
            findings.require(whole, where, "evidence", f"should have {size} rows a candidate")
            findings.require(calibration.chosen in cell.candidates, where, "chosen", "is no candidate")
            rows, scores = iter(stored["evidence"]), dict.fromkeys(cell.candidates, 0)
            for model in cell.measured:
                setup = Setup.of(protocol, cell).for_calibrating(model)
                reference = system_class(setup.pin) or System
                known = self._known_causes(entries.get(cell.name))
                diagnosis, items = CellDiagnosis(setup, reference, known), self._items.of(cell, calibration=True)
                for number, stored_row in enumerate(islice(rows, size), 1):
                    where = f"calibration row {number} ({cell.name}, {model})"
                    row = self._row(diagnosis, where, stored_row, next(items, None))
                    scores[model] += bool(row and row.correct)
            digest = sha256_json({key: value for key, value in stored.items() if key != "sha256"})
            computed.append({"cell": cell.name, "scores": scores, "sha256": digest})
        findings.require(len(computed) == len(cells), "study.json", "routing", "lacks the entry of a cell")
        expect_each(findings, "routing", self._raw["routing"], computed)

    def _known_causes(self, entry: Summary | None) -> list[str]:
        stated = entry.others.get("causes") if entry else None
        return [*rules_of(self._study).CAUSES, *(stated if isinstance(stated, dict) else ())]
