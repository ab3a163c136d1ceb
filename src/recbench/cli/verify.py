"""`recbench verify PATH [--replay N]`"""

import argparse
from pathlib import Path

from recbench.core.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a study folder, its study.json, or an entroly.model-recovery.v1 file")
    parser.add_argument("overrides", nargs="*", help="for replay: where the model and compressors are, as in rerun")
    parser.add_argument("--replay", metavar="N", help="compress and ask again for N random calls, or `all`")
    parser.add_argument(
        "--code",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="run this family or checker of yours",
    )


def run(arguments: argparse.Namespace) -> int:
    from recbench.files import read_json
    from recbench.formats.study import read_study, study_file
    from recbench.recovery.published import audit_published, is_published
    from recbench.report.terminal import print_findings, print_verdicts
    from recbench.verify.study import verify_study

    count = _count(arguments.replay)
    value = read_json(file := study_file(arguments.path))
    if is_published(value):
        if count:
            raise UsageError(
                "A published file does not hold its prompts, so it cannot be replayed.", "Leave --replay out."
            )
        findings = audit_published(value, file)
    else:
        findings = verify_study(file, arguments.code)
        if count and not findings.failure_count:
            from recbench.replay import replay

            replay(file, count, arguments.overrides, arguments.code, findings)
        if findings.intact:
            print_verdicts(read_study(file))
    print_findings(findings)
    return 1 if findings.failure_count else 2 if findings.missing_code else 0


def _count(text: str | None) -> int:
    if text is None or text == "all":
        return 2**62 if text else 0
    if not (text.isascii() and text.isdigit()):
        raise UsageError(f"--replay cannot be {text!r}.", "Give a number of calls, or `all`.")
    return int(text)
