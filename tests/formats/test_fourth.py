"""The fourth formats. The sample is never regenerated."""

import shutil
from pathlib import Path

from tests.formats.fourth import V4, holdout
from tests.formats.samples import verdicts
from tests.formats.third import V3
from tests.support import forge, load, recbench


def test_the_sample_verifies_and_reports():
    assert "Claim: On 8 held-out items of records in 4 groups" in recbench("verify", V4 / "study").expect(0).out
    recbench("report", V4 / "study", "--output", "out").expect(0)


def test_its_ledger_makes_the_same_command_a_replication_with_the_same_order_and_claim(server):
    shutil.copytree(V4 / "protocols", "protocols")
    outcome, (study, rows) = holdout(server), load(V4 / "study")
    assert "replication" in outcome.err
    assert (verdicts(outcome.rows), outcome.study["claim_data"]) == (verdicts(rows), study["claim_data"])


def test_a_study_cannot_pass_for_another_format():
    for sample, claimed in ((V4 / "study", "v3"), (V3 / "study", "v4")):
        folder = Path(shutil.copytree(sample, claimed))
        study, rows = load(folder)
        forge(folder, study | {"format": f"recbench.study.{claimed}"}, rows)
        assert "NOT INTACT" in recbench("verify", folder).expect(1).out


def test_an_older_claim_on_shared_documents_verifies_with_a_warning():
    assert "took every item as independent" in recbench("verify", V3 / "shared_documents").expect(0).out
    assert "took every item as independent" not in recbench("verify", V3 / "study").expect(0).out
