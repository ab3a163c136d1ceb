"""What a run prints first."""

import math
import re
from pathlib import Path

import pytest

from tests.scripted import Raw
from tests.support import own_items, own_system, recbench, run, run_with_next_step
from tests.sweep import SWEEP, reader, write_tickets


def test_a_sweep_opens_with_its_pick_and_fits_one_screen(sweep):
    raw, bm25 = sweep.summary["raw budget=150"], sweep.summary["bm25 budget=150"]
    saving = 1 - bm25["total_tokens"] / raw["total_tokens"]
    first, second, *_ = lines = sweep.out.splitlines()
    assert first == (
        f"Fewest tokens within 5 points of raw: bm25 at 150, {bm25['correct']}/62 against {raw['correct']}/62, "
        f"{saving:.0%} fewer tokens."
    )
    assert "provisional" in second
    assert sum(math.ceil(len(line) / 100) or 1 for line in [*sweep.err.splitlines(), *lines]) <= 45
    [rule] = [line for line in lines if line.startswith("───")]
    assert len(rule) <= 100
    assert sum(line.startswith("raw") for line in lines) == 1
    assert sweep.out.count("items in raw") == 1
    assert [line for line in lines if "overran" in line] == [
        "Flag: head overran its budget on 186 of 186 items, under the budgets 150, 300, 600."
    ]


def test_an_option_prints_everything(sweep, server):
    saved = recbench("report", sweep.folder, "--format", "text").expect(0).out
    assert (
        len(re.findall(r"^\w+ budget=\d+ +\w+ budget=\d+ +62 ", saved, re.M)) == len(sweep.study["comparisons"]) == 27
    )
    assert all(line in saved for line in sweep.study["limitations"])
    command = [*server.model(), "system=raw,bm25", "family.n=1"]
    assert "Paired comparisons" not in run(*command).out
    assert "Paired comparisons" in run(*command, "--verbose").out


@pytest.fixture
def scored(server):
    """Twenty items. Each system marks its text, and the model gets right as many items as the mark says."""

    def headline(raw, systems, *overrides, code=0):
        for name, (right, words) in systems.items():
            own_system(name, f"compress = lambda text, question, budget: 'right {right} ' + 'word ' * {words}")
        items = own_items(*(f"right {raw} {number} {'word ' * 200},item {number},a{number}" for number in range(20)))
        return run(*server.model(), *items, f"system={','.join(['raw', *systems])}", *overrides, code=code).out

    def reply(prompt):
        right, number = re.search(r"right (-?\d+).*item (\d+)", prompt, re.S).groups()
        return Raw(400) if right == "-1" else f"a{number}" if int(number) < int(right) else "no"

    server.reply = reply
    return headline


@pytest.mark.parametrize(
    ("raw", "systems", "overrides", "expected"),
    [
        (
            15,
            {"a": (15, 100), "b": (14, 10)},
            [],
            "Fewest tokens within 5 points of raw: a at 600, 15/20 against 15/20",
        ),
        (15, {"a": (15, 100), "b": (14, 10)}, ["policy.margin=0.1"], "Fewest tokens within 10 points of raw: b at"),
        (
            15,
            {"a": (18, 300), "b": (9, 10)},
            [],
            "Highest score, ahead of raw: a at 600, 18/20 against 15/20",
        ),
        (15, {"a": (12, 100), "b": (9, 10)}, [], "No pick: nothing that saves tokens loses less than 5 points"),
        (15, {"a": (15, 199)}, [], "No pick: nothing saves tokens against raw, or scores higher"),
        (0, {"a": (0, 10)}, [], "No pick: raw gets 0/20 right, and a constant reply would score 5%"),
    ],
    ids=["a loss of the margin", "a wider margin", "better", "all worse", "no saving", "raw at the floor"],
)
def test_the_pick(scored, raw, systems, overrides, expected):
    assert scored(raw, systems, "budget=600", *overrides).startswith(expected)


def test_failed_calls_count_against_a_pick_and_leave_the_others(scored):
    assert "of raw: a, 15/20 against 15/20" in scored(15, {"a": (15, 100), "b": (-1, 10)}, code=1).splitlines()[0]
    assert scored(-1, {"a": (15, 100)}, code=1).startswith("No pick")


def test_a_system_whose_every_row_failed_is_never_the_closest(scored):
    assert "closest is a, 15/20" in scored(15, {"a": (15, 300), "b": (-1, 10)}, code=1).splitlines()[0]
    alone = scored(15, {"b": (-1, 10)}, code=1).splitlines()[0]
    assert alone.startswith("No pick: every row of b failed") and "closest" not in alone


def test_a_failed_gate_leaves_no_pick(scored):
    assert scored(15, {"a": (15, 100)}, "gates.raw_accuracy=0.9").startswith("No pick: the gate raw_accuracy failed")


def test_a_file_under_several_seeds_counts_once(scored):
    assert "a, 15/20 against 15/20" in scored(15, {"a": (15, 100)}, "seed=1,2,3").splitlines()[0]


def test_items_that_count_twice_get_no_interval(scored):
    out = scored(15, {"a": (15, 100)}, "family.checker=exact,contains")
    assert re.search(r"^raw +30/40 .* 75% *$", out, re.M)


def test_a_pick_that_is_behind_gets_its_chance(server):
    write_tickets(development=30, holdout=200)
    server.reply = reader
    out = run_with_next_step(*server.model(), *SWEEP, "system=raw,truncate", "budget=300", "policy.margin=0.15").out
    assert re.search(r"If the pick's loss is real, the chance of a claim is about \d+%", out)


def test_after_an_early_stop_the_pick_is_made_on_the_items_that_both_ran(scored):
    out = scored(20, {"a": (20, 100), "b": (0, 10)}, "policy.margin=0.25", "policy.stop_early=true")
    sizes = dict(re.findall(r"^(raw|a|b) .*?\d+/(\d+)", out, re.M))
    assert sizes["b"] != sizes["raw"]
    assert f"a, {sizes['a']}/{sizes['a']} against {sizes['a']}/{sizes['a']}" in out.splitlines()[0]
    assert re.search(r"^b .* -100.0 ", out, re.M)


def test_a_holdout_opens_with_its_claim(scored):
    out = scored(20, {"a": (20, 100)}, "phase=holdout", "policy.margin=0.3")
    finding, *lines = out.partition("\n\n")[0].splitlines()
    assert re.fullmatch(
        r"Claim: a can replace raw: it loses at most 30 points, and it uses 4\d.\d% fewer tokens.", finding
    )
    assert [line.split(":")[0].strip() for line in lines] == ["Score", "Bill", "Data", "Test", "Sides", "Next"]
    assert finding in recbench("history").out
    assert "recbench verify" in lines[-1] and "recbench label" not in out and "Limitations:" in out


def test_a_holdout_without_a_claim_says_why_and_never_advises_a_seed_for_a_file(scored, server):
    out = scored(20, {"a": (19, 100)}, "phase=holdout", "policy.margin=0.2")
    assert out.startswith("No claim: not enough data. a against raw")
    assert "for a new holdout, give family.path a file" in out
    again = run(*server.model(), "family=records", "family.path=items.csv", "system=raw,a", "phase=holdout")
    assert "already used" in again.out.splitlines()[0]
    assert "Next: give family.path a file whose rows or records no study has used" in again.out
    reports = recbench("report", again.folder, "--format", "markdown").out.split()
    stored = str(again.study["comparisons"])
    assert "seed" not in out + again.out + again.err + stored + Path(reports[0]).read_text()


def test_history_shows_date_model_data_verdict_and_path(sweep):
    out = recbench("history", f"paths.root={sweep.folder.parents[1]}").expect(0).out
    [model] = sweep.study["protocol"]["models"].values()
    date = sweep.study["environment"]["started"][:10]
    assert out.startswith(
        f"{date}  adhoc (development): raw, head, truncate, bm25 with {model['settings']['name']} on "
    )
    assert all(fact in out for fact in ("tickets.csv", sweep.out.splitlines()[0], str(sweep.folder)))
