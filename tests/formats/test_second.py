"""The second formats. The files under v2/ are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from recbench.engine.journal import Journal
from recbench.engine.ledger import Ledger
from recbench.engine.workspace import Workspace
from recbench.formats.reading import read_rows, read_study
from tests.formats.samples import V1, verdicts
from tests.formats.second import MAKERS, V2
from tests.support import forge, load, recbench


@pytest.mark.parametrize("name", MAKERS)
def test_a_sample_verifies_reports_and_compares(name):
    recbench("verify", V2 / name).expect(0)
    recbench("report", V2 / name, "--output", "out").expect(0)
    a, b = (cell.name for cell in read_study(V2 / name).protocol.cells)
    recbench("compare", f"{V2 / name}:{a}", f"{V2 / name}:{b}").expect(0)


@pytest.mark.parametrize("name", MAKERS)
def test_the_command_that_made_a_sample_makes_it_again(name, server):
    outcome, (study, rows) = MAKERS[name](server), load(V2 / name)
    assert outcome.study["protocol"] == study["protocol"]
    assert outcome.study["claim_data"] == []  # the claim of `prompts` took questions on one document as independent
    assert verdicts(outcome.rows) == verdicts(rows)
    assert [row["total_tokens"] for row in outcome.rows] == [row["total_tokens"] for row in rows]


def test_a_journal_gives_back_its_tool_calls():
    journal = Journal(Workspace(V2), read_study(V2 / "pipeline").protocol, "scripted", "server")
    calls = [call for row in read_rows(V2 / "pipeline") for call in row.calls if call.model == "scripted"]
    assert any(call.tool_calls for call in calls)
    assert [journal.find(call.prompt_sha256, "")[0] for call in calls] == [call.as_reply() for call in calls]


def test_a_ledger_holds_entries_of_both_formats():
    assert [entry.format for entry in Ledger(V2).entries()] == ["recbench.ledger.v2", "recbench.ledger.v1"]


def test_a_shared_document_is_one_group_and_stored_once_in_the_source():
    [source] = V2.glob("prompts/sources/*")
    assert source.read_text().count("All is well. " * 16) == 1
    [comparison] = read_study(V2 / "prompts").comparisons
    assert (comparison.n, comparison.groups) == (7, 1)


@pytest.mark.parametrize("offset", ["1", "-1", "99999", '"x"', "[]"])
def test_a_source_that_points_to_no_document_is_refused(offset):
    [source] = Path(shutil.copytree(V2 / "prompts", "study")).glob("sources/*")
    source.write_text(source.read_text().replace('context_at":0', f'context_at":{offset}'))
    assert "is missing or changed" in recbench("verify", "study").expect(1).out


@pytest.mark.parametrize(
    ("sample", "change"),
    [
        (V2 / "pipeline", {"format": "recbench.study.v1"}),
        (V2 / "pipeline", {"wording": "1"}),
        (V1 / "recovery", {"format": "recbench.study.v2"}),
        (V1 / "recovery", {"claim_data": []}),
    ],
)
def test_a_study_cannot_pass_for_another_format(sample, change):
    folder = Path(shutil.copytree(sample, "study"))
    study, rows = load(folder)
    forge(folder, study | change, rows)
    assert "NOT INTACT" in recbench("verify", folder).expect(1).out


def test_a_protocol_with_a_new_key_cannot_call_itself_v1():
    protocol = load(V2 / "prompts")[0]["protocol"]
    Path("sent.yaml").write_text(json.dumps(protocol | {"format": "recbench.protocol.v1"}))
    assert "has a key that recbench.protocol.v1 does not" in recbench("rerun", "sent.yaml").expect(2).err
