import re

import pytest

from recbench.analysis import unconditional
from tests.config.support import write_config
from tests.engine.doors import doors, only_comparison, read_the_code
from tests.scripted import completion
from tests.support import is_sealed, own_pipeline, recbench, run


def pairs(outcome):
    return [(each["a"], each["b"], each["margin"]) for each in outcome.study["comparisons"]]


def test_ties_give_no_worse_with_the_saving_and_the_money(server):
    outcome = run(*doors(server, 36), "policy.margin=0.1", "model.price_input=2")
    result, [claim] = only_comparison(outcome), outcome.study["claims"]
    assert (result["a"], result["b"], result["method"]) == ("truncate", "raw", "unconditional")
    assert result["p_exact"] == pytest.approx(0.0236, abs=5e-5)
    assert result["low"] >= -0.1
    total = {cell: sum(row["total_tokens"] for row in outcome.rows if row["cell"] == cell) for cell in outcome.summary}
    ratio = total["truncate"] / total["raw"]
    assert result["token_ratio_low"] <= result["token_ratio"] == ratio <= result["token_ratio_high"]
    own, raws = (1000 * outcome.summary[cell]["cost"] / 36 for cell in ("truncate", "raw"))
    money = f"${own:.3f} per 1,000 requests against ${raws:.3f}, which is {1 - own / raws:.1%} less"
    assert claim.startswith(f"truncate can replace raw: it loses at most 10 points, and it costs {money}.\n")
    assert [result["cost_ratio_low"], result["cost_ratio_high"]] == pytest.approx([own / raws] * 2)  # all are alike
    assert f"It uses {1 - ratio:.1%} fewer tokens." in claim
    assert outcome.study["protocol"]["format"] == "recbench.protocol.v3"
    assert "truncate is no worse than raw within 0.1" in recbench("history").out


def test_the_size_that_would_settle_it_allows_for_the_next_holdouts_level(server):
    outcome = run(*doors(server, 36, lost=lambda number: number == 0), "policy.margin=0.1")
    assert only_comparison(outcome)["low"] < -0.1
    size = int(re.search(r"a new holdout of about (\d+) items", outcome.out)[1])
    assert (
        unconditional.power(size, 0, 1 / 36, 0.1, 0.0125)
        >= 0.8
        > unconditional.power(size - 20, 0, 1 / 36, 0.1, 0.0125)
    )


def test_no_money_is_claimed_where_one_of_the_models_has_no_price(server):
    command = doors(server, 12)
    server.by_model["small"] = read_the_code
    write_config("model/helper", f"kind: openai\nname: small\nhost: {server.host}\n")
    code = "answer = lambda context, question, llm: llm('code ' + llm(context, model='helper').text).text"
    system = own_pipeline(code, "models: [helper]")
    outcome = run(*command, f"{system},raw", "policy.margin=0.4", "model.price_input=1", "run.max_cost=9")
    assert "The money is not compared, since no price is set for small." in outcome.study["claims"][0]
    assert "counts the calls of helper as free" in outcome.err


def test_replies_of_raw_that_were_cut_off_cannot_give_a_claim(server):
    command = doors(server, 12, lost=lambda _: True)
    server.reply = lambda prompt: read_the_code(prompt) if "[...]" in prompt else completion("", "length")
    assert "token limit" in only_comparison(run(*command, "policy.margin=0.4"))["withheld"][0]


def test_a_wider_margin_on_the_same_items_gets_no_claim(server):
    command = doors(server, 12)
    run(*command, "policy.margin=0.3")
    assert "already used" in only_comparison(run(*command, "policy.margin=0.4"))["withheld"][0]


def test_a_replication_keeps_its_claim_and_the_next_holdout_its_threshold(server):
    command = [*server.model(), "system=raw,bm25", "phase=holdout", "family.n=8", "policy.margin=0.5"]
    assert run(*command).study["claims"] == run(*command).study["claims"] != []
    assert only_comparison(run(*command, "seed=2"))["threshold"] == 0.05


def test_the_margin_replaces_the_default_comparisons_and_holm_covers_all(server):
    command = [*doors(server, 8), "system=bm25,raw,truncate", "phase=development", "policy.margin=0.5"]
    outcome = run(*command)
    assert pairs(outcome) == [("bm25", "raw", 0.5), ("truncate", "raw", 0.5)]
    first = outcome.study["comparisons"][0]
    assert first["p_adjusted"] == pytest.approx(2 * 2 * first["p_exact"])
    declared = "comparisons=[{a: truncate, b: raw, margin: 0.2}, {a: bm25, b: truncate}]"
    assert pairs(run(*command, declared)) == [
        ("truncate", "raw", 0.2),
        ("bm25", "truncate", None),
        ("bm25", "raw", 0.5),
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["policy.margin=5"], "0.05 is five points"),
        (["policy.margin=0"], "0.05 is five points"),
        (["policy.margin=0.1", "system=bm25,truncate"], "raw, which is not in this study"),
    ],
)
def test_a_margin_that_cannot_be_tested_is_refused(server, overrides, message):
    assert message in run(*doors(server, 2), *overrides, code=2).err
    assert is_sealed()


def test_a_holdout_with_nothing_to_compare_warns_and_runs(server):
    assert "nothing to compare, so it uses up its items" in run(*doors(server, 2), "system=raw").err


def test_the_context_table_gives_ratios_of_the_totals_beside_it(server):
    outcome = run(*server.model(), "system=truncate", "family.n=3", "budget=100", "--verbose")
    billed, whole = (sum(row[key] for row in outcome.rows) for key in ("billed_tokens", "input_tokens"))
    assert f"{billed / whole:.4f}         {whole / 3:.0f}" in outcome.out
