"""The third formats. v3/study finished the holdout that v3/unfinished began. Neither is ever regenerated."""

import shutil
from pathlib import Path

from tests.formats.samples import verdicts
from tests.formats.second import V2
from tests.formats.third import V3, continued
from tests.support import forge, load, recbench


def test_the_sample_verifies_reports_and_compares():
    recbench("verify", V3 / "study").expect(0)
    recbench("report", V3 / "study", "--output", "out").expect(0)
    recbench("compare", f"{V3 / 'study'}:raw", f"{V3 / 'study'}:keeping").expect(0)


def test_the_unfinished_workspace_is_continued_to_the_same_study(server):
    shutil.copytree(V3 / "unfinished", ".", dirs_exist_ok=True)
    outcome, (study, rows) = continued(server, "run.allow_new_host=true"), load(V3 / "study")
    assert len(server.requests) == 2
    assert outcome.study["protocol"] == study["protocol"]
    assert verdicts(outcome.rows) == verdicts(rows)
    assert [entry["format"][-2:] for entry in outcome.study["ledger"]] == ["v1", "v4"]


def test_a_study_cannot_pass_for_another_format():
    for sample, claimed in ((V3 / "study", "v2"), (V2 / "prompts", "v3")):
        folder = Path(shutil.copytree(sample, claimed))
        study, rows = load(folder)
        forge(folder, study | {"format": f"recbench.study.{claimed}"}, rows)
        assert "NOT INTACT" in recbench("verify", folder).expect(1).out


def test_an_older_claim_beside_replies_that_were_cut_off_verifies_with_a_warning():
    out = recbench("verify", V2 / "cut_off").expect(0).out
    assert "Warning: 6 replies ended at the token limit with no answer" in out
