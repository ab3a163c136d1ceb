"""Audits Entroly's published `entroly.model-recovery.v1` files."""

import json
import re
from typing import Any

from recbench.core.findings import Audit, Findings
from recbench.core.values import sha256_json, sha256_text
from recbench.tokens import count_tokens
from recbench.verify.arithmetic import sign_test

Json = dict[str, Any]
_SYSTEMS = ("entroly", "headroom")
_RETRY_JOINER = "\n\n[RECOVERED EXACT CONTEXT]\n"
_SPAN = re.compile(r"(?:\A|\n\n)\[Recovered Entroly span ([0-9a-f]{16})\]\n")
_GAP = re.compile(
    r"\n\n\[\.\.\. exact excerpt gap; retrieve full source by handle \.\.\.\]\n\n"
    r"|\n\.\.\. \[exact source gap: unrelated JSON fields omitted\] \.\.\.\n"
)
_UNCHECKABLE = [
    "the prompt hashes, because the prompt template is not in the file",
    "that the model gave these replies, because replay needs the prompts",
    "that the fixtures came from the seed, because the generator is not in the file",
    "the model digest, because the protocol names the model without pinning one",
    "what Headroom stored, except where it was retrieved",
    "that the protocol was frozen first and the holdout opened once, because there is no ledger",
]


class PublishedRecovery(Audit):
    FORMAT = "entroly.model-recovery.v1"

    def audit(self, report: Json, where: object) -> Findings:
        findings = Findings(unchecked=list(_UNCHECKABLE))
        try:
            _Checks(report, findings).run()
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            findings.fail(str(where), "structure", f"a field is missing or of the wrong kind ({error!r})")
        return findings


def _canonical(reply: str) -> str:
    """That format's own rule. It lets `RE TRIEVE` retrieve, so it is used nowhere else."""
    return re.sub(r"[^a-z0-9-]", "", reply.casefold())


class _Checks:
    def __init__(self, report: Json, findings: Findings) -> None:
        self._report, self._protocol, self._findings = report, report["protocol"], findings

    def run(self) -> None:
        report, findings = self._report, self._findings
        fixtures, rows = report["fixtures"], report["rows"]
        self._header()
        ids = [f"{report['phase']}-{index:03d}" for index in range(len(fixtures))]
        trials = self._protocol["phases"][report["phase"]]["trials"]
        findings.require(len(fixtures) == trials, "report", "fixtures", f"should be the protocol's {trials}")
        order = {
            "fixtures": [each["fixture_id"] for each in fixtures] == ids,
            "raw_rows": [each["fixture_id"] for each in report["raw_rows"]] == ids,
            "rows": [(each["fixture_id"], each["system"]) for each in rows] == [(i, s) for i in ids for s in _SYSTEMS],
        }
        for name, holds in order.items():
            findings.require(holds, "report", name, "are not the whole matrix in order")
        if not all(order.values()):
            return
        for index, fixture in enumerate(fixtures):
            self._fixture(fixture)
            where, raw = f"raw row {index + 1} ({fixture['fixture_id']})", report["raw_rows"][index]
            reply = self._reply(where, raw, fixture["content"], "")
            findings.expect(where, raw, {"exact": reply == _canonical(fixture["expected_answer"])})
            for number in (2 * index, 2 * index + 1):
                where = f"row {number + 1} ({rows[number]['system']}, {fixture['fixture_id']})"
                self._row(where, rows[number], fixture)
        findings.expect("report", report, {"aggregates": self._aggregates(), "quality_gates": self._gates()})
        if not findings.failure_count:
            self._summarise()

    def _header(self) -> None:
        report, settings = self._report, self._protocol["ollama"]
        computed = {
            "payload_sha256": sha256_json({key: value for key, value in report.items() if key != "payload_sha256"}),
            "protocol_sha256": sha256_json(self._protocol),
            "generation": {
                key: settings[key] for key in ("temperature", "seed", "num_predict", "num_ctx") if key in settings
            },
        }
        self._findings.expect("report", report, computed)
        model = report["environment"]["model"]
        self._findings.expect("report", model, {"name": settings["model"]}, "environment.model.")
        size = float(model["details"]["parameter_size"].rstrip("B"))
        for text in report["limitations"]:
            if any(abs(float(label) - size) >= 1 for label in re.findall(r"\b(\d+(?:\.\d+)?)[bB]\b", text)):
                self._findings.notes.append(
                    f"Stale label: the model is {model['name']} ({size:g}B), but a limitation says: {text}"
                )

    def _fixture(self, fixture: Json) -> None:
        where, content = f"fixture {fixture['fixture_id']}", fixture["content"]
        records = json.loads(content)
        later, first = records[fixture["future_index"]], records[fixture["primary_index"]]
        computed = {"content_sha256": sha256_text(content), "input_tokens": count_tokens(content)}
        self._findings.expect(where, fixture, computed | {"expected_answer": later["recovery_code"]})
        query, question = fixture["compression_query"], fixture["future_question"]
        rules = {
            "content": len(records) == self._protocol["fixture_rows"],
            "future_question": later["audit_case"] in question,
            "compression_query": first["incident_id"] in query
            and later["audit_case"] not in query
            and later["recovery_code"] not in query,
        }
        for name, holds in rules.items():
            self._findings.require(holds, where, name, "does not fit the log and the protocol")

    def _reply(self, where: str, call: Json, context: str, prefix: str) -> str | None:
        """The canonical reply, or None for a failed call."""
        computed = {
            "context_sha256": sha256_text(context),
            "context_tokens": count_tokens(context),
            "prediction_sha256": sha256_text(call["prediction"]),
            "canonical_prediction": _canonical(call["prediction"]),
            "done": call["error"] is None,
        }
        self._findings.expect(where, call, computed, prefix)
        return _canonical(call["prediction"]) if call["error"] is None else None

    def _row(self, where: str, row: Json, fixture: Json) -> None:
        findings = self._findings
        compression, retrieval, retry = row["compression"], row["retrieval"], row["retry_response"]
        active, truth = compression.get("active_context", ""), _canonical(fixture["expected_answer"])
        participant = {
            "system": row["system"],
            "version": self._protocol["participants"][row["system"]]["version"],
        }
        if not compression.get("error"):
            sizes = {"active_sha256": sha256_text(active), "active_tokens": count_tokens(active)}
            changed = {"changed": active != fixture["content"]}
            findings.expect(where, compression, participant | sizes | changed, "compression.")
        first = final = self._reply(where, row["active_response"], active, "active_response.")
        due = first == "retrieve" and not compression.get("error")
        findings.require(due == (retrieval is not None), where, "retrieval", "must run after RETRIEVE, and only then")
        found = retrieval is not None and retrieval["status"] == "ok"
        findings.require(
            found == (retry is not None), where, "retry_response", "must follow a successful retrieval alone"
        )
        evidence = retrieval["content"] if retrieval else ""
        if found:
            sizes = {"content_sha256": sha256_text(evidence), "tokens": count_tokens(evidence)}
            findings.expect(where, retrieval, participant | sizes, "retrieval.")
            self._evidence(where, row["system"], retrieval, fixture["content"])
        if retry:
            final = self._reply(where, retry, active + _RETRY_JOINER + evidence, "retry_response.")
        steps = (compression, row["active_response"], retry or retrieval or {})
        computed = {
            "input_tokens": fixture["input_tokens"],
            "active_tokens": count_tokens(active),
            "recovery_tokens": count_tokens(evidence),
            "effective_tokens": count_tokens(active) + count_tokens(evidence),
            "active_contains_expected": fixture["expected_answer"] in active,
            "changed": bool(compression.get("changed")),
            "active_exact": first == truth,
            "retrieval_triggered": first == "retrieve",
            "retrieval_status": retrieval["status"] if retrieval else None,
            "final_exact": final == truth,
            "errors": [step["error"] for step in steps if step.get("error")],
        }
        findings.expect(where, row, computed)

    def _evidence(self, where: str, system: str, retrieval: Json, source: str) -> None:
        if system == "headroom":
            texts, exact = [retrieval["content"]], retrieval["content"] == source
        else:
            before, *parts = _SPAN.split(retrieval["content"])
            texts = parts[1::2]
            exact = not before and all(segment in source for text in texts for segment in _GAP.split(text))
            named = [item["span_id"] for item in retrieval["items"]] == parts[::2]
            self._findings.require(named, where, "retrieval.items", "do not name the spans in the evidence")
        self._findings.require(exact, where, "retrieval.content", "is not the source byte for byte")
        hashed = [item["content_sha256"] for item in retrieval["items"]] == [sha256_text(text) for text in texts]
        self._findings.require(hashed, where, "retrieval.items", "do not hash to the evidence")

    def _aggregates(self) -> Json:
        rows = {system: self._report["rows"][at::2] for at, system in enumerate(_SYSTEMS)}
        n, systems = len(self._report["fixtures"]), {}
        for system, own in rows.items():
            first, final = (sum(row[key] for row in own) for key in ("active_exact", "final_exact"))
            systems[system] = {
                "trials": n,
                "active_exact": first,
                "retrieval_triggers": sum(row["retrieval_triggered"] for row in own),
                "retrieval_successes": sum(row["retrieval_status"] == "ok" for row in own),
                "final_exact": final,
                "active_exact_accuracy": round(first / n, 6),
                "final_exact_accuracy": round(final / n, 6),
                "errors": sum(bool(row["errors"]) for row in own),
            } | {
                f"mean_{kind}_token_ratio": round(
                    sum(row[f"{kind}_tokens"] / row["input_tokens"] for row in own) / n, 6
                )
                for kind in ("active", "effective")
            }
        leads = [a["final_exact"] - b["final_exact"] for a, b in zip(*rows.values(), strict=True)]
        wins, losses = leads.count(1), leads.count(-1)
        paired = {
            "entroly_only_final_exact": wins,
            "headroom_only_final_exact": losses,
            "mcnemar_exact_p": sign_test(wins, losses),
        }
        return {"trials": n, "systems": systems, "paired": paired}

    def _gates(self) -> Json:
        report = self._report
        answers = {fixture["fixture_id"]: fixture["expected_answer"] for fixture in report["fixtures"]}
        found = [row for row in report["rows"] if row["retrieval_status"] == "ok"]
        accuracy = round(sum(row["exact"] for row in report["raw_rows"]) / len(answers), 6)
        clean = not any(row["errors"] for row in report["rows"]) and not any(row["error"] for row in report["raw_rows"])
        # Despite its name, that format's gate asks only whether the evidence holds the answer.
        holds_answer = all(answers[row["fixture_id"]] in row["retrieval"]["content"] for row in found)
        return {
            "complete_matrix": True,
            "raw_exact_accuracy": accuracy,
            "no_errors": clean,
            "persistent_recovery_exact_bytes": holds_answer,
            "passed": clean and holds_answer and accuracy == self._protocol["quality_gates"]["raw_exact_accuracy"],
        }

    def _summarise(self) -> None:
        totals, gates = self._report["aggregates"], self._report["quality_gates"]
        scores = ", ".join(
            f"{system} {own['final_exact']}/{own['trials']}" for system, own in totals["systems"].items()
        )
        failed = [name for name, value in gates.items() if value < 1 and name != "passed"]
        self._findings.notes[:0] = [
            f"Published {self._report['phase']} result: {scores}, "
            f"exact McNemar p = {totals['paired']['mcnemar_exact_p']:g}.",
            "Gates passed." if gates["passed"] else f"Gates failed: {', '.join(failed)}.",
        ]
