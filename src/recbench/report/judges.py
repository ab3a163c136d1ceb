"""What a study's judge scored on its probes, and what it cost."""

from collections import Counter
from itertools import chain
from pathlib import Path

from recbench.analysis.bill import bill
from recbench.data.judged import stored_results
from recbench.formats.money import dollars
from recbench.formats.reading import read_rows
from recbench.formats.sides import counted
from recbench.formats.study import StoredStudy
from recbench.systems.details import Table


def judge_lines(study: StoredStudy, folder: Path) -> list[str]:
    """The cost is that of each distinct call, whether this run made it or reused it."""
    protocol = study.protocol
    if protocol.judge is None:
        return []
    judge, lines, probed = protocol.models[protocol.judge], [], []
    for test in study.judge_tests:
        result = "passed" if test.passed else "FAILED"
        lines.append(f"The judge {judge.name} {result} its test on {test.family}. {test}")
        probed += [each.call for each in stored_results(protocol.families[test.family], test, folder)]
    by_request = {call.prompt_sha256: bill([call], protocol.models, None, None) for call in probed}
    lost: Counter[str] = Counter()
    for row in (row for row in read_rows(folder, study) if protocol.families[row.family].judge):
        answered = (call for call in row.scorer_calls if call.error is None)
        by_request |= {call.prompt_sha256: bill([call], protocol.models, None, None) for call in answered}
        if row.error_in_scorer or row.no_verdict:
            lost[row.no_verdict or "the judge's call failed"] += 1
    for reason, count in lost.items():
        lines.append(f"Warning: on {counted(count, 'row')}, {reason}. Those score 0, but their outcome is unknown.")
    bills = by_request.values()
    cost = f", which cost {dollars(sum(each.cost for each in bills))} before caching" if judge.is_priced else ""
    spent = f"{counted(len(bills), 'call')} and {sum(each.tokens for each in bills):,} tokens{cost}"
    return [*lines, f"The judge took {spent}. That is no part of any side's bill."]


def missed_probes(study: StoredStudy, folder: Path) -> Table:
    results = (stored_results(study.protocol.families[test.family], test, folder) for test in study.judge_tests)
    rows = [[str(each)] for each in chain.from_iterable(results) if each.is_missed]
    return Table("Probes that the judge missed", ["probe"], rows)
