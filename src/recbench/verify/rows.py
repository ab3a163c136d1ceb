"""Makes a study's items again, and checks each row against its item and the protocol."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recbench.components import PLUGIN, code_sha256
from recbench.core.errors import NOT_ITS_OWN, ItemError, NoVerdict, UsageError
from recbench.core.findings import Check, Findings
from recbench.core.item import Item, Output, checked_score, scorer_models
from recbench.core.messages import SEEDS_A_REPEAT, OwnRequests, Reply, Request, Stop, call_error, run_to_the_end
from recbench.core.row import Call, Row, is_refused
from recbench.core.values import sha256_json, sha256_text
from recbench.data.base import Family
from recbench.data.items import cell_items, items_of_rows, stored_source
from recbench.diagnostics import CellDiagnosis
from recbench.formats.protocol import PRICES, Cell, FamilyPin, Protocol
from recbench.formats.reading import rules_of
from recbench.formats.sources import StoredSource, source_file
from recbench.formats.study import ALWAYS_COPIED, StoredStudy
from recbench.systems.details import Details, Figures
from recbench.systems.steps import can_fail
from recbench.tokens import count_tokens
from recbench.verify.bill import billed_counts, text_counts

_UNHASHED_SETTINGS = (*PRICES, "timeout_s")
_BAD_SOURCE = (UsageError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
_MISS = {"score": 0.0, "correct": False, "format_exact": False}


class Items:
    """A user's code runs only if it was passed, and has the pinned digest."""

    def __init__(self, protocol: Protocol, folder: Path, code: Sequence[Path], findings: Findings) -> None:
        self._protocol, self._folder, self._findings = protocol, folder, findings
        self._code = {code_sha256(path): path for path in code}
        self.families = {label: self._family(label, pin) for label, pin in protocol.families.items()}
        """None where the family cannot be rebuilt."""
        self._places: dict[tuple[str, int], list[tuple[int, int]]] = {}

    def can_judge(self, label: str) -> bool:
        checker = self._protocol.families[label].checker_sha256
        return self.families[label] is not None and (checker is None or checker in self._code)

    def of(self, cell: Cell, *, calibration: bool) -> Iterator[Item]:
        """Ends early where items cannot be made. The reason is in the findings."""
        if family := self.families[cell.family]:
            try:
                yield from cell_items(family, self._protocol, cell, self._folder, calibration=calibration)
            except _BAD_SOURCE as error:
                self._findings.fail(f"family {cell.family}", "items", f"cannot be made from its source ({error})")
                self.families[cell.family] = None

    def of_rows(self, cell: Cell) -> Iterator[tuple[Item, int]]:
        """Yields the item and the repeat of each of the cell's rows, if it runs to its end."""
        return items_of_rows(self._protocol, self.of(cell, calibration=False))

    def places(self, cell: Cell) -> list[tuple[int, int]]:
        """Returns each item's group rank and hash. It is empty where the items cannot be made."""
        if (key := (cell.family, cell.seed)) not in self._places:
            made = self.of(cell, calibration=False)
            self._places[key] = [(self._protocol.group_rank(item.group_name), hash(item.sha256)) for item in made]
        return self._places[key]

    def _family(self, label: str, pin: FamilyPin) -> Family | None:
        where, findings = f"family {label}", self._findings
        local = {
            "plugin": self._code.get(pin.code_sha256 or ""),
            "checker_file": self._code.get(pin.checker_sha256 or ""),
        }
        if pin.kind == "plugin" and pin.code_sha256 and not local["plugin"]:
            findings.missing_code.append(
                f"the items, prompts, details and scores of {label}, "
                f"a family whose code has the digest {pin.code_sha256[:12]}"
            )
            return None
        if pin.checker_sha256 and not local["checker_file"]:
            findings.missing_code.append(
                f"the scores of {label}, whose checker has the digest {pin.checker_sha256[:12]}"
            )
        try:
            family = Family.from_pin(pin, local)
        except UsageError as error:
            findings.fail(where, "settings", str(error))
            return None
        computed = {"version": family.VERSION, "n": family.n, "limitations": family.limitations()}
        findings.expect(where, pin.plain(), computed)
        findings.require(bool(pin.judge) == family.is_judged, where, "probes_sha256", "does not fit its checker")
        if pin.source_sha256 and not is_genuine(
            self._folder, pin.source_sha256, Check(findings, where), "source_sha256"
        ):
            return None
        try:
            coverage = family.coverage(stored_source(pin, self._folder))
        except _BAD_SOURCE as error:
            findings.fail(where, "coverage", f"cannot be made from its source ({error})")
            return None
        stated = {"has_conversations": pin.has_conversations, "coverage": pin.coverage and pin.coverage.plain()}
        due = {"has_conversations": family.HAS_CONVERSATIONS, "coverage": coverage and coverage.plain()}
        findings.expect(where, stated, due)
        return family


def is_genuine(folder: Path, sha256: str, check: Check, key: str) -> bool:
    """Checks that a file in `sources/` has the digest that it is named by."""
    path, found = source_file(folder, sha256), None
    with contextlib.suppress(UsageError):
        found = StoredSource(path).sha256()
    return check.require(found == sha256, key, f"sources/{path.name} is missing or changed")


class _Unrecorded(Exception):
    """The scorer asks for a call that the row does not have."""


class RowCheck:
    """Checks the rows that one model gave in one cell."""

    def __init__(self, study: StoredStudy, diagnosis: CellDiagnosis, items: Items) -> None:
        self._protocol, self._knows_groups = study.protocol, rules_of(study).KNOWS_GROUPS
        self._total_counts = billed_counts if rules_of(study).KNOWS_THE_BILL else text_counts
        self._knows_own_failures = rules_of(study).KNOWS_THE_HORIZON
        self._diagnosis, self._setup, self._items = diagnosis, diagnosis.setup, items

    def check(
        self, raw: dict[str, Any], row: Row, details: Details, item: Item | None, repeat: int, check: Check
    ) -> None:
        """`raw` is the row as plain values. Without an item, it checks what needs none."""
        cell, pin, reported = self._setup.cell, self._setup.pin, row.reported_usage
        computed: dict[str, Any] = {
            "cell": cell.name,
            "system": cell.system,
            "system_version": pin.version,
            "family": cell.family,
            "prompt": cell.prompt,
            "repeat": repeat,
            "correct": row.score == 1,
        }
        own_count = reported.prompt_tokens + reported.output_tokens if reported else 0
        for name, counts in (("total_tokens", self._total_counts), ("text_tokens", text_counts)):
            computed[name] = own_count + sum(sum(counts(call)) for call in row.calls)
        if pin.code_sha256 is None:
            computed["reported_usage"] = None
        check.expect(raw, computed | _fields_if_unscored(row))
        check.require(row.has_output or not row.tool_calls, "tool_calls", "are there though the system gave no output")
        is_scored = row.has_output and not is_refused(row.calls)
        check.require(
            is_scored or not (row.scorer_calls or row.error_in_scorer),
            "scorer_calls",
            "are there, though the system gave no output to score",
        )
        check.require(
            row.no_verdict is None or (is_scored and row.error is None),
            "no_verdict",
            "is set though no scorer ended so",
        )
        check.require(row.error is not None or not row.error_in_scorer, "error_in_scorer", "is set without an error")
        is_own = self._knows_own_failures and can_fail(pin) and _has_no_other_cause(row)
        check.expect({"error_in_system": row.error_in_system}, {"error_in_system": is_own})
        self._calls(raw, row, check)
        stated = {key: value for key, value in row.others.items() if key not in type(details).model_fields}
        expect_copies(check, stated, self._diagnosis.row_figures(row, details), is_whole=self._diagnosis.has_code)
        if item:
            self._against(raw, row, item, check)
            details.check(row, item, self._setup, check)
            # Without the system's code, a family's own scorer could not be given the details.
            is_plugin = self._protocol.families[cell.family].kind == PLUGIN
            if is_scored and self._items.can_judge(cell.family) and (self._diagnosis.has_code or not is_plugin):
                self._score(raw, row, Output(row.message, details), item, check)

    def _against(self, raw: dict[str, Any], row: Row, item: Item, check: Check) -> None:
        computed = {
            "item_id": item.id,
            "item_sha256": item.sha256,
            "source_sha256": item.input.source_sha256,
            "input_tokens": sum(map(count_tokens, item.input.source_texts)),
            "question": item.input.question,
            "expected": item.expected,
            "accepted": list(item.accepted),
        }
        check.expect({"expected_calls": row.expected_calls}, {"expected_calls": item.expected_calls})
        check.expect(
            raw, computed | ({"group": item.group_name, "labels": dict(item.labels)} if self._knows_groups else {})
        )

    def _score(self, raw: dict[str, Any], row: Row, output: Output, item: Item, check: Check) -> None:
        """Runs the scorer again, and gives it the recorded reply to each request."""
        label = self._setup.cell.family
        family, models = self._items.families[label], scorer_models(self._protocol.families[label].models)
        assert family is not None
        recorded, own = iter(row.scorer_calls), OwnRequests()

        def answer(request: Request) -> Reply:
            call = next(recorded, None)
            if call is None and row.error_in_scorer:  # the engine refused to make it
                raise ItemError
            if not call or (call.model, call.prompt_sha256) != (
                models.get(request.model),
                own.numbered(request).sha256,
            ):
                raise _Unrecorded
            if call.error is not None:
                raise ItemError
            if problem := call.why_no_verdict(self._setup.prompt):
                raise NoVerdict(problem)
            return call.as_reply()

        try:
            score = checked_score(run_to_the_end(family.scorer(self._setup.prompt).score(item, output), answer))
        except _Unrecorded:
            check.require(False, "scorer_calls", "are not what the scorer asks")
            return
        except ItemError:
            check.require(row.error_in_scorer, "score", "is there though the scorer fails")
        except NoVerdict as reason:
            check.expect(dict(row), _MISS | {"error": None, "no_verdict": str(reason)})
        else:
            computed = {"score": float(score.value), "correct": score.correct, "format_exact": score.format_exact}
            check.expect(raw, computed | {"error": None})
            check.require(row.no_verdict is None, "no_verdict", "is set though the scorer gives a score")
        check.require(next(recorded, None) is None, "scorer_calls", "have a call that the scorer does not make")

    def _calls(self, raw: dict[str, Any], row: Row, check: Check) -> None:
        pin = self._setup.pin
        for index, call in enumerate(row.calls):
            prefix, models = f"calls.{index}.", [self._setup.model]
            if call.written_by_system:
                seed = call.repeat - self._setup.seed_of(row.group, is_written_by_system=True)
                check.require(
                    seed // SEEDS_A_REPEAT == row.repeat, f"{prefix}repeat", "is not of this repeat of the item"
                )
                models += pin.models.values()
            fits = pin.behaviour.writes_requests if call.written_by_system else not pin.behaviour.writes_all_requests
            check.require(fits, f"{prefix}written_by_system", "does not fit this system")
            check.require(index == len(row.calls) - 1 or not call.ends_the_item, "calls", "go on after a failure")
            check_call(self._protocol, raw["calls"][index], call, models, prefix, check)
        for index, call in enumerate(row.scorer_calls):
            prefix, models = (
                f"scorer_calls.{index}.",
                list(self._protocol.families[self._setup.cell.family].models.values()),
            )
            check.require(call.written_by_system, f"{prefix}written_by_system", "does not fit a scorer")
            check_call(self._protocol, raw["scorer_calls"][index], call, models, prefix, check)


def check_call(
    protocol: Protocol, raw: dict[str, Any], call: Call, models: list[str], prefix: str, check: Check
) -> None:
    pin = protocol.models.get(call.model)
    if not check.require(pin and call.model in models, f"{prefix}model", f"should be {' or '.join(models)}") or not pin:
        return
    hashed = {key: value for key, value in pin.settings.items() if key not in _UNHASHED_SETTINGS}
    request = call.as_request()
    computed: dict[str, Any] = {
        "model_digest": pin.digest,
        "settings_sha256": sha256_json([hashed, pin.code_sha256]),
        "context_sha256": sha256_text(call.context),
        "context_tokens": count_tokens(call.context),
        "prompt": request.text,
        "prompt_sha256": request.sha256,
        "reply_sha256": call.as_reply().sha256,
        "reused": call.reused,
        "written_by_system": call.written_by_system,
    }
    if call.written_by_system:
        computed["context"] = call.prompt
    if call.error is not None:
        computed |= {"reply": "", "stop": "error", "tool_calls": [], "tool_error": None, "reasoning": ""}
    check.expect(raw, computed, prefix)

    has_calls = bool(call.tool_calls) or call.tool_error is not None
    impossible_stop = Stop.END if has_calls else Stop.TOOL_CALLS
    unrunnable = any(call_error(each, call.tools) for each in call.tool_calls)
    rules = {
        "stop": (
            call.stop != impossible_stop and (call.stop != Stop.ERROR or call.error is not None),
            "does not fit",
        ),
        "tool_error": (call.tool_error is not None or not unrunnable, "is missing for a call that cannot be run"),
        "prompt_cut": (call.error is not None or not call.prompt_cut, "is set for a call that did not fail"),
        "token_ids": (
            call.token_ids is None or len(call.token_ids) == call.usage.output_tokens,
            "are not as many as usage.output_tokens",
        ),
    }
    for name, (holds, problem) in rules.items():
        check.require(holds, prefix + name, problem)


def expect_copies(check: Check, stated: Figures, derived: Figures, prefix: str = "", *, is_whole: bool) -> None:
    """Each copy of a diagnostic must be right. A study may lack only those that could be newer than it.

    `is_whole` is false where a plugin's own could not be derived.
    """
    check.expect(stated, {name: derived[name] for name in (*stated, *ALWAYS_COPIED) if name in derived}, prefix)
    for name in stated.keys() - derived.keys() if is_whole else ():
        check.require(False, prefix + name[:60], "is no key of this format")


def _has_no_other_cause(row: Row) -> bool:
    """True for an error that neither a call, nor the scorer, nor the machine accounts for."""
    if row.error is None or row.error_in_scorer or row.error.startswith(NOT_ITS_OWN):
        return False
    return all(call.error is None for call in row.calls)


def _fields_if_unscored(row: Row) -> dict[str, Any]:
    """Returns what a row must say if no scorer judged it, and nothing for any other row."""
    last = row.calls[-1] if row.calls else None
    if last and last.tool_error is not None:
        return _MISS | {"reply": last.as_reply().text_with_calls, "error": None}
    failures = (call.error for call in (*row.calls[-1:], *row.scorer_calls[-1:]) if call.error is not None)
    if (error := next(failures, row.error)) is not None:
        return _MISS | {"error": error} | ({} if row.has_output else {"reply": ""})
    return _MISS if is_refused(row.calls) else {}
