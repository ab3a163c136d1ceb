"""`recbench verify PATH [--replay N]`"""

import argparse

from recbench.core.errors import UsageError


def run(arguments: argparse.Namespace) -> int:
    from recbench.files import read_json
    from recbench.formats.reading import read_study
    from recbench.formats.study import study_file
    from recbench.recovery.published import audit_published, is_published
    from recbench.report.verdict import print_findings, print_verdicts
    from recbench.results import replay_count, verify

    count = replay_count(arguments.replay)
    value = read_json(file := study_file(arguments.path))
    if is_published(value):
        if count:
            raise UsageError(
                "A published file does not hold its prompts, so it cannot be replayed.", "Leave --replay out."
            )
        findings = audit_published(value, file)
    else:
        findings = verify(file, arguments.replay, arguments.code, arguments.overrides)
        if findings.intact:
            print_verdicts(read_study(file))
    print_findings(findings)
    return 1 if findings.failure_count else 2 if findings.missing_code else 0
