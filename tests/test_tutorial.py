"""Follows docs/log.md from the bare log to the claim, with the confirm command that the sweep prints."""

import json
import os
import re

import pytest

from tests.manual import TUTORIAL, commands_of, write_the_tutorials_log
from tests.scripted import Calls
from tests.support import recbench

COMMANDS = [command for language, _, body in TUTORIAL if language == "sh" for command in commands_of(body)]


def follow(*model):
    """Returns the outcomes of the plan, the sweep and the holdout."""
    make_log, plan, sweep, confirm, verify, history = COMMANDS
    assert make_log == ["python", "make_log.py"]
    write_the_tutorials_log()
    planned = recbench(*plan[1:], *model).expect(0)
    development = recbench(*sweep[1:], *model).expect(0)
    assert development.out.startswith("Fewest tokens within 5 points of raw: mask at 50")
    assert [word for word in development.confirm_command if word not in model] == confirm[1:]
    holdout = recbench(*development.confirm_command).expect(0)
    assert re.match(r"Claim: mask can replace raw: it loses at most 5 points, and it uses .* fewer", holdout.out)
    checked = recbench(*(word.replace("STUDY", str(holdout.folder)) for word in verify[1:])).expect(0)
    assert checked.out.endswith("Verified: intact.\n")
    listed = recbench(*history[1:]).expect(0).out
    assert development.folder.name in listed and holdout.folder.name in listed
    return planned, development, holdout


def test_the_tutorial_on_a_scripted_model(server):
    """This model uses a search tool well. In a long text it finds only the records of the first half."""

    def reply(last_message):
        messages = server.requests[-1][0]["messages"]
        question = next(each["content"] for each in reversed(messages) if each["role"] == "user")
        asked = re.search(r"What is the (\w+) of the record whose order_id is ([\w-]+)", question)
        if not asked:  # the trial request with a tool
            return "A desk."
        field, order = asked.groups()
        has_searched = messages[-1]["role"] == "tool"
        if "tools" in server.requests[-1][0] and not has_searched:
            return Calls("search_omitted", {"query": order})
        records = [json.loads(line) for line in re.findall(r'\{"order_id".*?\}', last_message)]
        in_sight = records if has_searched else records[: len(records) // 2]
        return next((record[field] for record in in_sight if record["order_id"] == order), "NOT_FOUND")

    server.reply = reply
    follow(*server.model(), "run.in_flight=1", "tracking.enabled=false")


@pytest.mark.real
@pytest.mark.skipif(not os.environ.get("RECBENCH_TEST_TUTORIAL"), reason="needs RECBENCH_TEST_TUTORIAL=1")
def test_the_tutorial_shows_the_real_models_output():
    printed = " ".join(" ".join(each.out for each in follow("model.device=cpu", "model.dtype=float32")).split())
    printed = printed.replace(" model.device=cpu model.dtype=float32", "")
    for language, _, body in TUTORIAL:
        if language == "text":
            assert [line for line in body.splitlines() if " ".join(line.split()) not in printed] == []
