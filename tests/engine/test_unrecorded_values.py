"""A value that a protocol has only by name never gets the results of another value."""

import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.config.support import write_config
from tests.scripted import error
from tests.support import own_items, own_system, run

ITEMS = ("one,q,a", "two,refused,a")
ECHO = """
import json, sys

for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "version": "1", "text": sys.argv[-1]}), flush=True)
"""
FAMILY = """
from recbench.plugins import Family, Item, Task

class Mine(Family):
    word: str

    def items(self, split, seed, source):
        for number in range(2):
            yield Item(id=f"{split}-{number}", input=Task(self.word, f"{split} {number}"), reference="a")
"""


@pytest.fixture
def refusing(server):
    """One item fails, so the study stays unfinished."""
    server.reply = lambda prompt: error(400, "no") if "refused" in prompt else server.requests[-1][0].get("mode", "a")
    return [*server.model(), "run.in_flight=1"]


def test_a_journal_answers_only_for_the_value_that_it_was_made_with(server, refusing, monkeypatch):
    replies = []
    for mode in ("low", "high", "low"):
        monkeypatch.setenv("MODE", mode)
        outcome = run(*refusing, *own_items(*ITEMS), "model.extra_body.mode=${oc.env:MODE}", code=1)
        replies.append(outcome.rows[0]["reply"])
    assert replies == ["low", "high", "low"]
    assert sum("refused" not in prompt for prompt in server.prompts) == 2


def test_other_items_get_no_recorded_compression(server, monkeypatch):
    Path("family.py").write_text(FAMILY)
    write_config("family/mine", "kind: plugin\nplugin: family.py\nn: 2\nword: ${oc.env:WORD}")
    own_system("mine", "def compress(text, question, budget, llm):\n    return text")
    with mock.patch("recbench.engine.run.assemble", side_effect=KeyboardInterrupt):
        monkeypatch.setenv("WORD", "first")
        run(*server.model(), "family=mine", "system=mine", code=130)
    monkeypatch.setenv("WORD", "second")
    rows = run(*server.model(), "family=mine", "system=mine").rows
    assert [row["compression"]["active"] for row in rows] == ["second", "second"]


def test_an_opened_holdout_goes_on_only_with_its_value(refusing, monkeypatch):
    items = own_items(*(f"{each},holdout" for each in ITEMS), header="context,question,answer,split")
    command = [*refusing, *items, "phase=holdout", "model.extra_body.mode=${oc.env:MODE}"]
    for mode, code in (("low", 1), ("high", 2), ("low", 1)):
        monkeypatch.setenv("MODE", mode)
        run(*command, code=code)


@pytest.mark.parametrize("line", ["PYTHON ${oc.env:FOLDER}/echo.py x", "PYTHON ${oc.env:REST}", "${oc.env:ALL}"])
def test_a_commands_file_is_pinned_though_a_variable_names_it(server, monkeypatch, line):
    for name, value in {"FOLDER": ".", "REST": "echo.py x", "ALL": f"{sys.executable} echo.py x"}.items():
        monkeypatch.setenv(name, value)
    write_config("system/mine", f"kind: command\ncommand: {line.replace('PYTHON', sys.executable)}")
    protocols = set()
    for code in (ECHO, ECHO + "# edited"):
        Path("echo.py").write_text(code)
        protocols.add(run(*server.model(), "system=mine", "family.n=1").study["protocol_sha256"])
    assert len(protocols) == 2


def test_a_study_that_stored_such_values_resumes_reruns_and_verifies(server, refusing, monkeypatch):
    """With run.not_secret, they are stored as release 3ddb1c2 stored them."""
    monkeypatch.setenv("MODE", "low")
    Path("echo.py").write_text(ECHO)
    line = f"{sys.executable} echo.py --passwd abc ${{oc.env:MODE}}"
    write_config("system/mine", f"kind: command\ncommand: {line}\noptions: {{passwd: abc}}")
    command = [*refusing, *own_items(*ITEMS), "system=mine", "model.extra_body.mode=${oc.env:MODE}"]
    begun = run(*command, "run.not_secret=[MODE,passwd]", code=1)
    server.reply = lambda _: "a"
    resumed = run(*command)
    assert [row["reply"] for row in resumed.rows] == ["low", "a"]
    assert resumed.study["protocol"] == run("rerun", begun.folder).study["protocol"] == begun.study["protocol"]
    assert "abc" not in str(run(*command).study["protocol"]["systems"]["mine"]["settings"])
