import json
import random
from pathlib import Path

import pytest

from recbench.engine.conclusions import PairCounts, compare
from recbench.formats.reading import read_study
from tests.scripted import Raw, careful_reader
from tests.support import own_system, recbench, run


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
        "8 held-out items of recovery, raw",
        "than truncate (version 1) at budget 100",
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
    assert "pass a fresh seed" in withheld(run(*holdout, change))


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


@pytest.mark.parametrize(("systems", "comparisons"), [(2, 1), (5, 10)])
def test_with_no_true_difference_at_most_one_study_in_twenty_makes_a_claim(server, systems, comparisons):
    sizes = ",".join(str(20 + n) for n in range(systems))
    study = read_study(
        run(*server.model(), "system=bm25", f"system.chunk_tokens={sizes}", "phase=holdout", "family.n=1").folder
    )
    protocol, rng, claims, studies = study.protocol, random.Random(3), 0, 1000
    assert len(protocol.comparisons) == comparisons
    for _ in range(studies):
        right = {cell.name: rng.getrandbits(200) for cell in protocol.cells}
        pairs = [(right[each.a_cells[0]], right[each.b_cells[0]]) for each in protocol.comparisons]
        counts = [PairCounts(200, (a & ~b).bit_count(), (b & ~a).bit_count(), 200, 1.0) for a, b in pairs]
        claims += any(not each.withheld for each in compare(protocol, counts, study.gates, study.ledger))
    print(f"{claims} of {studies} studies made a claim")
    assert 0 < claims / studies <= 0.05 + 2 * (0.05 * 0.95 / studies) ** 0.5


def test_history_shows_what_superseded_what(holdout):
    first = run(*holdout).study["protocol_sha256"]
    link = [f"supersedes.protocol={first[:12]}", "supersedes.reason=too few, sadly", "supersedes.status=rejected"]
    assert run(*holdout, "seed=5", *link).study["protocol"]["supersedes"]["protocol"] == first
    history = recbench("history").expect(0).out
    assert f"supersedes adhoc-{first[:12]} (rejected): too few, sadly" in history
    assert "raw: 8/8; truncate: 0/8" in history


def test_a_damaged_ledger_stops_a_holdout(server, holdout):
    Path("protocols").mkdir()
    Path("protocols/ledger.jsonl").write_text(json.dumps({"format": "recbench.ledger.v9"}))
    assert "Upgrade recbench" in run(*holdout, code=2).err
    assert server.requests == []


def test_the_regression_gate_has_its_own_exit_code(server):
    sweep = [*server.model(), f"system={own_system('mine', 'compress = lambda text, question, budget: text')}"]
    baseline = f"regression.baseline={run(*sweep).folder}"
    run(*sweep, baseline)
    server.reply = lambda prompt: "?" if prompt == server.prompts[0] else careful_reader(prompt)
    assert "fell from 1.000 to 0.750" in run(*sweep, baseline, code=3).err
    run(*sweep, baseline, "regression.margin=0.25")
    run(*server.model(), "gates.raw_accuracy=1", "regression.gates=true", code=3)
