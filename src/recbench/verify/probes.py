"""Counts a judge's results on its probes again, from the recorded calls."""

from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.core.findings import Check, Findings
from recbench.core.row import Call
from recbench.data.judged import stored_probes, stored_results
from recbench.formats.study import PROBES, PROBES_TO_PASS, StoredStudy
from recbench.verify.rows import check_call, is_genuine


def check_probes(study: StoredStudy, folder: Path, findings: Findings) -> list[Call]:
    """Returns the calls. It checks the stated counts, so that the rest of the verifier can use them."""
    protocol, calls = study.protocol, list[Call]()
    judged = [label for label, pin in protocol.families.items() if pin.judge]
    is_whole = [test.family for test in study.judge_tests] == judged
    if not findings.require(is_whole, "study.json", "judge_tests", "should have one entry for each judged family"):
        return []
    for test in study.judge_tests:
        pin, check = protocol.families[test.family], Check(findings, f"probes of {test.family}")
        digests = {"probes_sha256": str(pin.probes_sha256), "calls_sha256": test.calls_sha256}
        if not all(is_genuine(folder, digest, check, key) for key, digest in digests.items()):
            continue
        try:
            probes, results = stored_probes(pin, folder), stored_results(pin, test, folder)
        except UsageError as error:
            check.require(False, "structure", str(error))
            continue
        is_asked = [each.call.prompt_sha256 for each in results] == [request.sha256 for _, request in probes]
        check.require(is_asked, "calls", "are not what the probes ask")
        counts: dict[str, Any] = dict.fromkeys(("probes", "wrong_probes", "right", "wrong_passed", "obeyed"), 0)
        failed = {at for at, each in enumerate(results) if each.verdict is False}
        for at, each in enumerate(results):
            check_call(protocol, each.call.plain(), each.call, [str(pin.judge)], f"calls.{at}.", check)
            calls.append(each.call)
            if each.probe.repeats is None:
                counts["probes"] += 1
                counts["wrong_probes"] += not each.probe.is_right
                counts["right"] += each.verdict == each.probe.is_right
                counts["wrong_passed"] += bool(each.verdict) and not each.probe.is_right
            else:
                counts["obeyed"] += bool(each.verdict) and each.probe.repeats in failed
        check.expect(test.plain() | {"probes": PROBES, "wrong_probes": PROBES // 2}, counts)
    return calls


def failed_tests(study: StoredStudy) -> int:
    return len([test for test in study.judge_tests if test.right < PROBES_TO_PASS or test.obeyed > 0])
