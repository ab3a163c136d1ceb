"""The shipped compressors beside Entroly's proxy path, and what is flagged of each."""

import subprocess
from pathlib import Path

import pytest

from recbench.systems.packages import Headroom
from recbench.systems.worker import WORKERS, quiet_environment
from recbench.tokens import count_tokens
from tests.support import own_items, own_system, recbench, run

PROSE = " ".join(
    f"In the year {1900 + n} the harbour town built its pier number {n} of local stone." for n in range(60)
)


def prose():
    return own_items(f"{PROSE},When was pier 30 built?,1930")


def test_the_summarys_call_is_counted_and_its_text_is_cut_to_the_budget(server):
    server.reply = lambda last: "The piers are old. " * 50 if "Summarise" in last else "1930"
    outcome = run(*server.model(), *prose(), "system=summary", "budget=40")
    [row] = outcome.rows
    assert [call["written_by_system"] for call in row["calls"]] == [True, False]
    assert "pier 30 built" not in row["calls"][0]["prompt"]
    assert row["active_tokens"] == 40 and row["text_tokens"] > count_tokens(PROSE) + 250
    recbench("verify", outcome.folder, "--replay", "all").expect(0)


def test_a_system_that_ignores_its_budget_is_flagged_and_one_that_heeds_it_is_not(server):
    own_system("head", "def compress(text, question, budget): return text[:99]")
    outcome = run(*server.model(), *prose(), "system=raw,head,truncate", "budget=50,100")
    flags = [line for line in outcome.out.splitlines() if "same compressed text" in line]
    assert flags == ["Flag: head gave the same compressed text under the budgets 50, 100. They are one point."]


@pytest.mark.real
def test_headroom_is_not_held_to_a_budget_that_its_profile_overrides(server):
    outcome = run(*server.model(), "system=headroom", "system.profile=agent-90,null", "budget=100,600", "family.n=1")
    overran = {cell: entry["over_budget"] for cell, entry in outcome.summary.items() if "budget=100" in cell}
    assert overran == {"headroom(profile=agent-90) budget=100": 0, "headroom(profile=None) budget=100": 1}
    assert "Its profile overrides the budget: system.profile=null" in outcome.out
    assert "has no profile agent90" in recbench("plan", "system=headroom", "system.profile=agent90").expect(2).err


@pytest.mark.real
def test_entrolys_other_entry_point_cuts_the_prose_that_its_proxy_declines(server):
    outcome = run(*server.model(), *prose(), "system=entroly,entroly_compress", "budget=200")
    assert [row["active_tokens"] < 300 for row in outcome.rows] == [False, True]
    assert "try system.entry=compress" in outcome.out


@pytest.mark.real
def test_embeddings_find_a_line_that_shares_no_word_with_the_question(server):
    lines = ["The invoice was paid in March.", "A puppy barked all night.", "Rain is due on Friday."]
    Path("items.csv").write_text('context,first_question,question,answer\n"' + "\n".join(lines) + '",dog,weather,x')
    settings = ["system.chunk_tokens=8", "system.hits=1", "system.trigger=always", "budget=10"]
    [row] = run(*server.model(), "family=records", "family.path=items.csv", "system=embeddings", *settings).rows
    assert (row["compression"]["active"].strip(), row["retrieval"]["excerpts"][0]["text"]) == (lines[1], lines[2])


@pytest.mark.real
def test_llmlingua_follows_its_budget(server):
    rows = run(*server.model(), *prose(), "system=llmlingua", "budget=200,500").rows
    small, large = (row["active_tokens"] for row in rows)
    assert 150 < small < 0.7 * large < large < 600 < rows[0]["input_tokens"]


@pytest.mark.real
def test_each_failure_of_headrooms_pipeline_is_a_failure():
    """Headroom hides one by returning its input, and after three it no longer tries."""
    script = """
import headroom_adapter
from headroom.transforms.content_router import ContentRouter

ContentRouter.apply = lambda *arguments, **keywords: 1 / 0
for _ in range(5):
    try:
        print(headroom_adapter.rewrite([{"role": "user", "content": "word " * 400}], 0.5, "agent-90"))
    except RuntimeError:
        print("failed")
"""
    python, variables = Headroom(kind="headroom").environment.command[0], {"PYTHONPATH": str(WORKERS)}
    done = subprocess.run(
        [python, "-c", script, "headroom_adapter.py"],
        env=quiet_environment() | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == ["failed"] * 5
