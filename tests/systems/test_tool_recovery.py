import json
from pathlib import Path

import pytest

from tests.scripted import Calls, completion
from tests.support import forge, load, own_system, recbench, run
from tests.systems.agent import GREP, asked_room, rooms, searching


@pytest.fixture
def grep(server):
    server.reply = searching()
    return [*server.model(), *rooms(), f"system={own_system('grep', GREP)}", "system.trigger=tool"]


def test_the_model_gets_the_compressed_text_and_searches_with_its_own_query(server, grep):
    outcome = run(*grep)
    assert [row["reply"] for row in outcome.rows] == ["K01", "K12", "K23"]
    messages = next(body["messages"] for body, _ in server.requests if body["messages"][-1]["content"] == "lab has K12")
    assert [each["role"] for each in messages] == ["user", "assistant", "tool"]
    assert messages[0]["content"].startswith("den has K11\n\n") and "K12" not in messages[0]["content"]
    [result] = outcome.rows[1]["retrieval"]["tool_results"]
    assert json.loads(result["call"]["arguments"]) == {"query": "lab"}
    recbench("verify", outcome.folder, "--replay", "all").expect(0)


def test_needless_and_missed_retrievals_are_counted(server, grep):
    server.reply = lambda last: "K99" if asked_room(last) == "attic" else searching()(last)
    [entry] = run(*grep).summary.values()
    assert (entry["retrievals"], entry["needless_retrievals"], entry["missed_retrievals"]) == (2, 1, 1)
    assert (entry["retrieval_precision"], entry["retrieval_recall"], entry["causes"]["did_not_ask"]) == (0.5, 0.5, 1)


@pytest.mark.parametrize("rounds", [1, 3])
def test_a_model_that_keeps_searching_is_stopped_after_its_rounds(server, grep, rounds):
    server.reply = lambda _: Calls("search_omitted", {"query": "cellar"})
    row = run(*grep, f"system.rounds={rounds}").rows[1]
    assert (len(row["calls"]), len(row["retrieval"]["tool_results"])) == (rounds + 1, rounds)
    assert (row["reply"], row["cause"], row["error"]) == ("", "retrieval_missed", None)


def test_each_of_several_calls_in_one_reply_gets_its_own_result(server, grep):
    both = [
        Calls("search_omitted", {"query": query}).message(for_ollama=False)["tool_calls"][0] for query in ("lab", 3)
    ]
    server.reply = lambda last: completion(None, tool_calls=both) if "Reply with" in last else "K12"
    results = run(*grep).rows[1]["retrieval"]["tool_results"]
    assert [each["text"] for each in results] == ["lab has K12", "attic has K13"]


@pytest.mark.parametrize("call", [Calls("read_document", {}), Calls("search_omitted", {"q": "lab"})])
def test_a_malformed_call_is_a_miss_and_retrieves_nothing(server, grep, call):
    server.reply = lambda _: call
    outcome = run(*grep)
    assert {(row["cause"], row["retrieved"]) for row in outcome.rows} == {("bad_format", False)}
    assert [entry["missed_retrievals"] for entry in outcome.summary.values()] == [0]


def test_a_retrieval_that_fails_costs_its_item_and_the_same_command_resumes(server, grep):
    Path("broken").touch()
    failing = "    import os\n    assert not (question == 'lab' and os.path.exists('broken'))\n    return ["
    own_system("grep", GREP.replace("    return [", failing))
    outcome = run(*grep, code=1)
    assert [row["correct"] for row in outcome.rows] == [True, False, True]
    recbench("verify", outcome.folder).expect(0)
    Path("broken").unlink()
    asked = len(server.requests)
    assert all(row["correct"] for row in run(*grep).rows)
    assert len([body for body, _ in server.requests[asked:] if "room 7" not in str(body)]) == 1


def other_arguments(row):
    row["retrieval"]["tool_results"][0]["call"]["arguments"] = '{"query": "K12"}'


def unasked_result(row):
    results = row["retrieval"]["tool_results"]
    results.append(results[0] | {"text": "", "excerpts": []})


@pytest.mark.parametrize(
    ("change", "message"), [(other_arguments, "do not answer the tool calls"), (unasked_result, "no recorded call")]
)
def test_the_verifier_holds_each_retrieval_to_a_recorded_call(grep, change, message):
    folder = run(*grep).folder
    study, rows = load(folder)
    change(rows[1])
    forge(folder, study, rows)
    assert message in recbench("verify", folder).expect(1).out


def test_a_system_that_cannot_retrieve_has_no_retrieval_figures(server):
    outcome = run(
        *server.model(), "system=raw,truncate,bm25", "system.trigger=tool,model", "system.rounds=3", "budget=50"
    )
    assert list(outcome.summary) == ["raw", "truncate", "bm25(trigger=tool)", "bm25"]
    assert "truncate cannot retrieve" in outcome.err
    entry = outcome.summary["truncate"]
    figures = ("retrieval_precision", "retrieval_recall", "needless_retrievals", "missed_retrievals")
    assert [entry[name] for name in figures] == [None] * 4
    assert {cause for cause, count in entry["causes"].items() if count} == {"dropped"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["system=head", "system.trigger=tool"], "no retrieval to trigger"),
        (["system=bm25", "system.rounds=3"], "would do nothing"),
        (["system=entroly", "system.transport=mcp", "system.trigger=always"], "leave system.trigger out"),
        (["system=entroly_compress", "system.transport=mcp"], "stores nothing"),
        (["system=headroom", "system.transport=mcp", "system.profile=agent-90"], "takes no profile"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(overrides, message):
    own_system("head", "def compress(text, question, budget): return text[:9]")
    assert message in recbench("plan", *overrides).expect(2).err
