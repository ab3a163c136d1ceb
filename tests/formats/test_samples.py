"""A user's folder from release d2befcc: its studies open, and its commands still make the same ones."""

from pathlib import Path

import pytest

from tests.formats.samples import CODE, FIRST_VERSIONS, SAMPLES, copy_project, limits_of, verdicts
from tests.support import load, recbench, run

every_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


def test_the_samples_have_claims_and_every_cause():
    stored = [load(sample.folder) for sample in SAMPLES.values()]
    assert sum(len(study["claims"]) for study, _ in stored) == 2
    causes = {cause for study, _ in stored for entry in study["summary"] for cause in entry["causes"]}
    assert {row["cause"] for _, rows in stored for row in rows} == {None, *causes}


@every_sample
def test_a_sample_verifies_and_compares(sample):
    assert "Verified: intact" in recbench("verify", sample.folder, *CODE).expect(0).out
    cells = [cell["name"] for cell in load(sample.folder)[0]["protocol"]["cells"]]
    recbench("compare", f"{sample.folder}:{cells[0]}", f"{sample.folder}:{cells[-1]}").expect(0)


@every_sample
def test_a_sample_gets_its_reports(sample):
    assert len(recbench("report", sample.folder, "--output", "out").expect(0).out.split()) == 3


def test_the_commands_that_made_the_samples_make_them_again(server):
    copy_project(results=False)
    for sample in SAMPLES.values():
        versions = ["family.checker_version=1"] if sample.name == "plugins" else FIRST_VERSIONS
        study, rows = load(sample.folder)
        outcome = sample.make(server, *versions, *limits_of(study["protocol"]))
        assert Path("protocols", sample.protocol.name).read_bytes() == sample.protocol.read_bytes()
        assert verdicts(outcome.rows) == verdicts(rows)
        assert len(outcome.study["claims"]) == len(study["claims"])
        assert outcome.study["environment"]["config_files"] == study["environment"]["config_files"]


def test_an_unfinished_journal_resumes_with_the_failed_calls_alone(server):
    copy_project(results=True)
    sample = SAMPLES["errors"]
    outcome = run("rerun", sample.protocol, *sample.placement(server))
    assert len(server.requests) == 2
    assert [len(row["calls"][0]["attempts"]) for row in outcome.rows] == [0, 0, 1, 1, 0]


def test_the_command_of_a_begun_study_keeps_its_versions_and_a_new_study_gets_the_newest(server):
    copy_project(results=True)
    server.name = "scripted"
    stored = load(SAMPLES["claim"].folder)[0]
    again = SAMPLES["claim"].make(server)
    assert (again.study["protocol"], len(again.study["claims"])) == (stored["protocol"], 1)
    assert "keeps what it was begun with" in again.err
    [family] = SAMPLES["claim"].make(server, "seed=9").study["protocol"]["families"].values()
    assert family["checker_version"] == "3"


def test_the_development_cache_still_answers(server):
    copy_project(results=True)
    outcome = SAMPLES["always"].make(server, *limits_of(load(SAMPLES["always"].folder)[0]["protocol"]))
    assert all(entry["reused_calls"] == entry["calls"] for entry in outcome.summary.values())


def test_the_ledger_counts_its_two_holdouts(server):
    copy_project(results=True)
    server.name = "scripted"
    [third] = run("+experiment=claim", *server.model("ollama"), "seed=9").study["comparisons"]
    assert (third["holdout_number"], third["threshold"]) == (3, 0.0125)
    assert "supersedes claim-" in recbench("history").expect(0).out
