import json
from itertools import islice, pairwise

import pytest

import recbench
from recbench.components import component_class
from recbench.core.item import Item, Split, Task
from recbench.families.base import Family
from tests.support import shared


def judge(kind, reply, expected, context="", question=""):
    family = component_class(Family, {"kind": kind})(kind=kind)
    return tuple(family.judge(Item("x", Task(context, question), expected), reply))


def test_every_shared_case_gets_its_verdict():
    cases = [json.loads(line) for line in shared("cases/answers.jsonl").read_text("utf-8").splitlines()]
    assert [c for c in cases if recbench.check(c["checker"], c["reply"], c["expected"]) != c["correct"]] == []


@pytest.mark.parametrize(
    ("checker", "reply", "expected", "correct"),
    [
        ("number", "50-8", "8", False),
        ("number", "50-8 = 42", "42", True),
        ("number", "40, 41, 42", "42", False),
        ("number", "between 41 and 42", "42", False),
        ("number", "1. 41\n2. 42", "42", False),
        ("number", "It is not 42.", "42", False),
        ("number", "Is it 42?", "42", False),
        ("number", "maybe 42", "42", False),
        ("number", "12 m²", "12", True),
        ("number", "3 m s^-1", "3", True),
        ("number", "-$1,234,567.50", "-1234567.5", True),
        ("number", "\\boxed{42}", "42", True),
        ("number", "_42_", "42", True),
        ("number", ".5", "0.5", True),
        ("number", "version 1.2.3", "3", False),
        ("exact", '"Paris."', "paris", True),
        ("exact", "Paris or Rome", "Paris", False),
        ("exact", "5", ".5", False),
        ("exact", "C", "C++", False),
        ("cve", "CVE-2031-4417 (see cve-2031-4417)", "CVE-2031-4417", True),
        ("cve", "It is not CVE-2031-4417", "CVE-2031-4417", False),
        ("arxiv_id", "https://arxiv.org/pdf/2104.12255v2.pdf", "2104.12255", True),
        ("arxiv_id", "2104.12255 and 2104.12256", "2104.12255", False),
        ("arxiv_id", '"To Test or Not to Test, at Scale?" is 2104.12255', "2104.12255", True),
    ],
)
def test_kinds_of_reply(checker, reply, expected, correct):
    assert recbench.check(checker, reply, expected) is correct


@pytest.mark.parametrize(
    ("kind", "reply", "expected", "verdict"),
    [
        ("arithmetic", "42", "42", (True, True)),
        ("arithmetic", "It is 42.", "42", (True, False)),
        ("unit_conversion", "1000.0005", "1000", (True, True)),
        ("unit_conversion", "0.0010005", "0.001", (False, False)),
        ("data_statistics", "5.84", "5.8", (True, True)),
        ("data_statistics", "5.86", "5.8", (False, False)),
        ("logic", "Amara is the tallest.", "Amara", (True, False)),
        ("logic", "Amara, Boris", "Amara", (False, False)),
        ("memory", "It is not in Oslo", "Oslo", (False, False)),
        ("planning", "1. lint\n2. fetch\n3. audit", "lint, fetch, audit", (True, True)),
        ("planning", "lint, fetch, audit, lint", "lint, fetch, audit", (False, False)),
        ("planning", "lint after fetch after audit", "lint, fetch, audit", (False, False)),
    ],
)
def test_correct_and_format_are_separate(kind, reply, expected, verdict):
    assert judge(kind, reply, expected) == verdict


@pytest.mark.parametrize(
    "kind",
    ["arithmetic", "unit_conversion", "logic", "planning", "memory", "extraction", "code_symbol", "data_statistics"],
)
def test_hedges_lists_and_echoes_are_wrong_in_every_family(kind):
    family = component_class(Family, {"kind": kind})(kind=kind)
    items = list(islice(family.items(Split.DEVELOPMENT, 3, list(family.source("development") or ())), 21))
    for item, other in pairwise(items):
        assert tuple(family.judge(item, item.expected)) == (True, True)
        task = item.task
        evasions = [task.question, task.context, f"{task.context}\n\n{task.question}", f"Maybe {item.expected}"]
        evasions += [f"{other.expected} or {item.expected}"]
        evasions += ["\n".join(task.context.splitlines()[:2])]
        evasions += [f"{other.expected}, {item.expected}"] * (other.expected != item.expected)
        assert [reply for reply in evasions if family.judge(item, reply).correct] == []
