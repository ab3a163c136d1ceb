"""The fifth study format and the fourth of protocols. The sample, which `study` made, is never regenerated."""

import shutil
from pathlib import Path

from tests.formats.fourth import V4
from tests.formats.samples import verdicts
from tests.support import REPOSITORY, forge, load, own_system, recbench, run
from tests.systems.agent import GREP, rooms, searching

V5 = REPOSITORY / "tests/formats/v5"


def study(server):
    server.name, server.reply = "scripted", searching()
    systems = f"system={own_system('grep', GREP)},truncate"
    return run(*server.model(), *rooms(), systems, "system.trigger=tool", "budget=6", "name=tools")


def test_the_sample_verifies_and_the_same_command_sends_the_same_first_requests(server):
    recbench("verify", V5 / "study").expect(0)
    recbench("report", V5 / "study", "--output", "out").expect(0)
    outcome, (stored, rows) = study(server), load(V5 / "study")
    assert (outcome.study["protocol_sha256"], verdicts(outcome.rows)) == (stored["protocol_sha256"], verdicts(rows))
    assert [row["calls"][0]["prompt_sha256"] for row in outcome.rows] == [
        row["calls"][0]["prompt_sha256"] for row in rows
    ]


def test_a_study_cannot_pass_for_another_format():
    for sample, claimed in ((V5 / "study", "v4"), (V4 / "study", "v5")):
        folder = Path(shutil.copytree(sample, claimed))
        stored, rows = load(folder)
        forge(folder, stored | {"format": f"recbench.study.{claimed}"}, rows)
        assert "NOT INTACT" in recbench("verify", folder).expect(1).out
