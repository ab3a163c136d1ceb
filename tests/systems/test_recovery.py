import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.core.item import Task
from recbench.core.messages import Reply, run_to_the_end
from recbench.core.prompt import Prompt
from recbench.formats.config import Budget
from recbench.formats.protocol import Cell, SystemPin
from recbench.formats.store import Store
from recbench.systems.base import Trace
from recbench.systems.baselines import Truncate
from recbench.systems.details import Setup
from recbench.systems.ranking import Bm25
from recbench.systems.steps import Steps
from recbench.tokens import count_tokens
from tests.scripted import careful_reader
from tests.support import own_system, run, shared

PUBLISHED = "published/model-recovery/model_recovery_v7_holdout.json"
LONGEST = """
import json

def compress(text, question, budget):
    return json.dumps(max(json.loads(text), key=lambda record: len(str(record))))
"""
COMMAND = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    print("noise", flush=True)
    reply = {"version": "2.0"} if request["op"] == "hello" else {"text": request["text"][:request["budget"]]}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
"""


def always_asks_first(prompt):
    return careful_reader(prompt) if "Retrieved evidence" in prompt else "RETRIEVE"


@pytest.mark.parametrize("reply", ["I need to RETRIEVE", "RE TRIEVE", "RCV-000000000", "retrieve", "RETRIEVE."])
def test_only_the_bare_token_retrieves(server, reply):
    server.reply = lambda _: reply
    [row] = run(*server.model(), "system=bm25", "family.n=1").rows
    assert (row["retrieved"], row["correct"], len(row["calls"])) == (False, False, 1)


def test_a_second_retrieve_scores_zero(server):
    server.reply = lambda _: " RETRIEVE\n"
    [row] = run(*server.model(), "system=bm25", "family.n=1").rows
    assert (row["retrieved"], row["correct"], len(row["calls"]), row["reply"]) == (True, False, 2, " RETRIEVE\n")


@pytest.mark.real
def test_published_fixtures_give_the_published_contexts_and_ratios(server):
    outcome = run(*server.model(), "system=entroly,headroom", "family=published", f"family.path={shared(PUBLISHED)}")
    entroly, headroom = outcome.summary.values()
    assert (round(entroly["active_ratio"], 4), round(headroom["active_ratio"], 4)) == (0.1831, 0.4297)
    assert (entroly["retrievals"], round(entroly["effective_ratio"], 4)) == (24, 0.2888)
    theirs = json.loads(shared(PUBLISHED).read_bytes())["rows"]
    ours = [row["compression"]["active"] for row in outcome.rows]
    assert ours == [row["compression"]["active_context"] for row in theirs[::2] + theirs[1::2]]


@pytest.mark.real
def test_both_packages_recover_from_their_stores_on_disk(server):
    server.reply = always_asks_first
    outcome = run(*server.model(), "system=entroly,headroom", "family.n=2")
    assert all(row["correct"] and row["retrieval"]["source_exact"] for row in outcome.rows)
    assert all(row["compression"]["stored_sha256"] == row["source_sha256"] for row in outcome.rows[2:])


@pytest.mark.real
def test_the_four_recovery_strategies_differ_in_cost_and_stay_exact(server):
    outcome = run(*server.model(), "+experiment=recovery_strategies", "family.n=1")
    whole_object, span, windows, fields = (row["recovery_tokens"] for row in outcome.rows)
    assert fields < whole_object < windows < 630 < 3000 < span
    assert all(gate["passed"] for gate in outcome.study["gates"])


@pytest.mark.real
def test_an_interpreter_without_the_package_is_refused(server):
    error = run(*server.model(), "system=entroly", f"system.python={sys.executable}", code=2).err
    assert "No module named 'entroly'" in error


@pytest.mark.real
def test_releases_are_compared_in_one_sweep(server):
    outcome = run(*server.model(), "system=raw,entroly", "system.version=1.0.60,1.0.87", "family.n=1")
    assert [row["system_version"] for row in outcome.rows] == ["1", "1.0.60", "1.0.87"]


def test_always_retrieving_is_a_labelled_arm_that_pays_for_one_call(server):
    outcome = run(*server.model(), "system=raw,truncate,bm25", "system.trigger=model,always", "family.n=1")
    assert list(outcome.summary) == ["raw", "truncate", "bm25", "bm25(trigger=always)"]
    row = outcome.rows[-1]
    assert (row["retrieved"], len(row["calls"])) == (True, 1)
    assert row["billed_tokens"] > row["active_tokens"]


def test_a_reader_that_always_asks_has_poor_precision_and_pays_more(server):
    sweep = [*server.model(), "system=bm25", "family=recovery_hard"]
    careful = run(*sweep).summary["bm25"]
    server.reply = always_asks_first
    eager = run(*sweep).summary["bm25"]
    assert careful["retrieval_precision"] == 1
    assert eager["retrieval_precision"] <= 0.6
    assert eager["billed_tokens"] > careful["billed_tokens"]


def test_keeping_the_longest_record_passes_v7_and_fails_the_hard_benchmark(server):
    sweep = [*server.model(), f"system={own_system('longest', LONGEST)}"]
    assert run(*sweep, "family=published", f"family.path={shared(PUBLISHED)}").summary["longest"]["correct"] == 24
    assert run(*sweep, "family=recovery_hard", "family.format=json").summary["longest"]["correct"] == 0


@pytest.mark.parametrize(
    ("active", "evidence", "replies", "cause"),
    [
        ("the key is K9", None, ["K1"], "reader_missed_context"),
        ("the key is K99", "the key is K9", ["K1"], "did_not_ask"),
        ("", "filler", ["RETRIEVE", "K1"], "retrieval_missed"),
        ("", None, ["RETRIEVE"], "retrieval_missed"),
        ("", "the key is K9", ["RETRIEVE", "K1"], "reader_missed_evidence"),
        ("the key is K9", None, ["It is K9"], "bad_format"),
    ],
)
def test_each_miss_has_one_cause(server, active, evidence, replies, cause):
    Path("t.csv").write_text("context,question,answer\nfiller and the key is K9,Key?,K9\n")
    code = (
        f"compress = lambda text, question, budget: {active!r}\nretrieve = lambda text, question, budget: {evidence!r}"
    )
    server.reply = lambda prompt: replies["Retrieved evidence" in prompt]
    [row] = run(*server.model(), f"system={own_system('own', code)}", "family=records", "family.path=t.csv").rows
    assert row["cause"] == cause


def test_every_miss_of_an_absent_record_counts_whatever_its_value_looks_like(server):
    replies = ["Oslo", "TRK123456", "NOT_FOUND"]
    rows = [f"Log {number},Say {reply},NOT_FOUND" for number, reply in enumerate(replies)]
    Path("t.csv").write_text("\n".join(["context,question,answer", *rows, "Log,Say Oslo,Lima"]))
    server.reply = lambda prompt: prompt.partition("Say ")[2].split()[0]
    outcome = run(*server.model(), "system=raw", "family=records", "family.path=t.csv")
    assert outcome.summary["raw"]["absent_missed"] == 2


def test_unchanged_input_an_overrun_and_invented_evidence_are_flagged(server):
    server.reply = lambda _: "RETRIEVE"
    code = "compress = lambda text, question, budget: text\nretrieve = lambda text, question, budget: 'made up'"
    outcome = run(*server.model(), f"system={own_system('lazy', code)}", "family.n=1")
    assert "returned its input unchanged on 1 of 1" in outcome.out
    assert "overran its budget on 1 of 1" in outcome.out
    assert "exact_evidence FAILED" in outcome.out


def test_any_command_that_speaks_the_protocol_is_a_compressor(server):
    Path("head.py").write_text(COMMAND)
    Path("conf/system").mkdir(parents=True)
    Path("conf/system/head.yaml").write_text(f"kind: command\ncommand: ['{sys.executable}', head.py]\n")
    [row] = run(*server.model(), "system=head", "budget=50", "family.n=1").rows
    assert (row["system_version"], len(row["compression"]["active"])) == ("2.0", 50)


@given(st.text("ab c\n東{},.<|>", max_size=600), st.integers(1, 60))
def test_baselines_keep_to_their_budget_and_to_the_source(text, cap):
    budget = Budget(active_tokens=cap, evidence_tokens=cap)
    for system in (Truncate(kind="truncate"), Bm25(kind="bm25")):
        cell = Cell(name="cell", model="", system=system.kind, family="", budget="", seed=0, candidates=())
        behaviour = system.identify().behaviour
        pin = SystemPin(settings={}, code_sha256=None, name=system.kind, version="1", behaviour=behaviour)
        trace = Trace(Setup(cell, pin, Prompt("{context} {question}"), budget), Steps(Store(Path("steps"))))
        run_to_the_end(system.run(Task(text, "c", "ab"), trace), lambda request: Reply(text="RETRIEVE"))
        compression, retrieval = trace.details.compression, trace.details.retrieval
        assert count_tokens(compression.active) <= cap
        assert (retrieval is None) == (system.kind == "truncate")
        assert retrieval is None or all(excerpt.text in text for excerpt in retrieval.excerpts)
