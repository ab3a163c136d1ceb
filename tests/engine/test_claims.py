import json
import re
from pathlib import Path

import pytest

from tests.scripted import Raw, careful_reader
from tests.support import forge, load, recbench, run


@pytest.fixture
def holdout(server):
    """Raw is right on every item, and truncation on none."""
    return [*server.model(), "system=raw,truncate", "phase=holdout", "family.n=8", "budget=100"]


def withheld(outcome):
    [comparison] = outcome.study["comparisons"]
    assert bool(comparison["withheld"]) != bool(outcome.study["claims"])
    return " ".join(comparison["withheld"])


def test_a_holdout_with_the_evidence_makes_one_scoped_claim(server, holdout):
    [claim] = run(*holdout).study["claims"]
    for part in (
        "raw is better than truncate",
        "8 held-out items of recovery",
        "against truncate (version 1) at budget 100",
        server.name,
        "0.007812",
    ):
        assert part in claim
    assert "1 holdout has been opened" in claim


def test_development_makes_no_claim(holdout):
    assert "development" in withheld(run(*holdout, "phase=development"))


def test_a_failed_gate_is_a_result_without_a_claim(server, holdout):
    server.reply = lambda prompt: "?" if prompt == server.prompts[0] else careful_reader(prompt)
    assert withheld(run(*holdout, "gates.raw_accuracy=1", "run.in_flight=1")) == "the gate raw_accuracy failed"


@pytest.mark.parametrize("change", ["family.prompt={context} Question: {question}", "family.n=9", "budget=120"])
def test_a_changed_protocol_on_opened_items_gets_no_claim(holdout, change):
    run(*holdout)
    assert "already used" in withheld(outcome := run(*holdout, change))
    assert "Next: pass a fresh seed" in outcome.out


def test_the_verifier_names_an_unknown_wording_in_a_study_on_opened_items(holdout):
    run(*holdout)
    folder = run(*holdout, "family.n=9").folder
    study, rows = load(folder)
    forge(folder, study | {"wording": "next"}, rows)
    assert "FAIL study.json: wording" in recbench("verify", folder).expect(1).out


def test_each_fresh_seed_halves_the_threshold_and_an_abandoned_holdout_counts(server, holdout):
    server.reply = lambda _: Raw(400)
    run(*holdout, "seed=1", code=1)
    server.reply = careful_reader
    outcomes = [run(*holdout, f"seed={seed}") for seed in (2, 3, 4)]
    assert [each.study["comparisons"][0]["threshold"] for each in outcomes] == [0.025, 0.0125, 0.00625]
    assert [len(each.study["claims"]) for each in outcomes] == [1, 1, 0]
    assert "3 holdouts have been opened" in outcomes[1].study["claims"][0]
    assert "too small ever" in outcomes[2].err
    assert "abandoned" in recbench("history").expect(0).out


def test_a_replication_earns_no_claim_that_the_first_run_lacked(server, holdout):
    server.reply = lambda _: "?"
    run(*holdout)
    server.reply = careful_reader
    assert "replication" in withheld(run(*holdout))


def test_a_replication_keeps_a_claim_and_asks_the_model_again(server, holdout):
    assert run(*holdout).study["claims"] == run(*holdout).study["claims"] != []
    assert len(server.requests) == 2 * 16


def test_the_protocol_and_the_ledger_are_on_disk_before_the_first_call(server, holdout):
    seen = []
    server.reply = lambda _: seen.append(sorted(p.suffix for p in Path("protocols").glob("*.*l"))) or "?"
    run(*holdout)
    assert seen[0] == [".jsonl", ".yaml"]


def test_an_item_repeated_across_seeds_counts_once(server):
    Path("t.csv").write_text("context,question,answer\n" + "".join(f"c{n},q,a\n" for n in range(3)))
    sweep = [*server.model(), "system=raw,truncate", "seed=1,2,3"]
    assert run(*sweep, "family=records", "family.path=t.csv").study["comparisons"][0]["n"] == 3
    assert run(*sweep, "family.n=3").study["comparisons"][0]["n"] == 9


def test_history_shows_what_superseded_what(holdout):
    first = run(*holdout).study["protocol_sha256"]
    link = [f"supersedes.protocol={first[:12]}", "supersedes.reason=too few, sadly", "supersedes.status=rejected"]
    assert run(*holdout, "seed=5", *link).study["protocol"]["supersedes"]["protocol"] == first
    history = recbench("history").expect(0).out
    assert f"supersedes adhoc-{first[:12]} (rejected): too few, sadly" in history
    assert "raw: 8/8; truncate: 0/8" in history


def test_history_lists_a_replication(holdout):
    first, second = run(*holdout), run(*holdout)
    history = recbench("history").expect(0).out
    assert re.search(rf"ran .*Claim.*\n.*{first.folder.name}\n +replicated .*Claim.*\n.*{second.folder.name}", history)


def test_a_damaged_ledger_stops_a_holdout(server, holdout):
    Path("protocols").mkdir()
    Path("protocols/ledger.jsonl").write_text(json.dumps({"format": "recbench.ledger.v9"}))
    assert "Upgrade recbench" in run(*holdout, code=2).err
    assert server.requests == []
