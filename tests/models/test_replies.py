"""What each body that a server may send leads to."""

import gzip
import json
import threading
from pathlib import Path

import pytest

from recbench.core.errors import Stopped
from recbench.core.messages import Stop
from recbench.models.servers.calls import THREAD_NAME
from tests.models.clients import QUESTION, client, replies_of, reply_of
from tests.scripted import Raw, completion, error
from tests.support import is_sealed, journaled, own_items, run, wait_until

CASES = {
    case["kind"]: Raw(case["status"], json.dumps(case["body"]))
    for case in map(json.loads, Path(__file__).with_name("server_replies.jsonl").read_text().splitlines())
    if "status" in case  # the others are about tool calls and usage, and have tests of their own
}
BACKENDS = pytest.mark.parametrize("kind", ["openai", "ollama"])


def give_in_turn(server, responses):
    """The server gives the responses in turn, and then repeats the last."""
    server.reply = lambda _: responses[min(len(server.requests), len(responses)) - 1]


@pytest.fixture
def ask(server):
    """Makes one call, and returns its reply."""

    def asked(*responses, kind="openai", **settings):
        give_in_turn(server, responses)
        return reply_of(client(server, kind, **settings))

    return asked


@pytest.fixture
def study(server):
    """Runs a study of one item, whose answer is K4."""

    def studied(*responses, code=0, kind="openai", more=()):
        give_in_turn(server, responses)
        return run(*server.model(kind), *own_items("The sign says K4.,Which pier?,K4"), *more, code=code)

    return studied


def ollama(content, **fields):
    return Raw(200, json.dumps({"message": {"role": "assistant", "content": content}, "done": True, **fields}))


def test_every_case_has_a_test_here():
    source = Path(__file__).read_text()
    assert [kind for kind in CASES if f'CASES["{kind}"]' not in source] == []


@pytest.mark.parametrize(
    ("response", "reasoning"),
    [
        (CASES["content is a list of parts"], "look at the sign"),
        (CASES["reasoning beside the answer"], "K7 or K4? The sign says K4."),
        (completion("K4", reasoning="K7?"), "K7?"),
        (completion("<think>\nK7?\n</think>\n\nK4"), "K7?"),
        (completion("K7?\n</think>\n\nK4"), "K7?"),
        (completion("<think>\n\n</think>\n\nK4"), ""),
        (completion("K4", finish_reason=None), ""),
        (completion("K4", finish_reason="eos_token"), ""),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(ask, response, reasoning):
    reply = ask(response)
    assert (reply.text, reply.reasoning, reply.stop) == ("K4", reasoning, Stop.END)


def test_only_the_answer_is_judged(study):
    [row] = study(CASES["reasoning beside the answer"]).rows
    assert (row["reply"], row["correct"], row["calls"][0]["reasoning"]) == ("K4", True, "K7 or K4? The sign says K4.")


def test_a_tag_within_an_answer_stays_there(ask):
    assert ask(completion("It ends in </think> and <think>.")).text == "It ends in </think> and <think>."


@pytest.mark.parametrize(
    ("response", "has_reasoned"),
    [
        (completion("<think>The sign says K4", "length"), True),
        (completion(None, "length", reasoning="hm"), True),
        (completion("", "length", {"completion_tokens_details": {"reasoning_tokens": 24}}), True),
        (Raw(200, '{"choices": [{"finish_reason": "length"}]}'), False),
    ],
)
def test_a_reply_that_reached_the_limit_is_no_error(ask, response, has_reasoned):
    reply = ask(response)
    assert (reply.stop, reply.text) == (Stop.LENGTH, "")
    assert bool(reply.reasoning or reply.usage.reasoning_tokens) == has_reasoned


@pytest.mark.parametrize(
    "response", [CASES["reasoning used the whole limit"], completion("K", "length", reasoning_content="The sign.")]
)
def test_no_answer_at_the_limit_is_said_above_the_table_with_the_fix(study, response):
    outcome = study(response)
    assert outcome.rows[0]["cause"] == "token_limit"
    for part in ("token limit", "1 of 1 items", "model.max_new_tokens", "model.thinking"):
        assert part in outcome.out.splitlines()[1]


@pytest.mark.parametrize(
    "response",
    [CASES["content filter"], completion("K4", "content_filter: RECITATION"), completion("K4", "a new reason")],
)
def test_a_filtered_reply_is_an_error_and_is_not_tried_again(ask, server, response):
    assert (ask(response).stop, len(server.requests)) == (Stop.ERROR, 1)


def test_a_filtered_reply_still_costs_what_the_server_billed(study):
    outcome = study(completion(None, "content_filter", {"prompt_tokens": 500}), code=1, more=["model.price_input=2"])
    assert outcome.summary["raw"]["cost"] == pytest.approx(0.001)


@pytest.mark.parametrize(
    ("response", "text"),
    [
        (CASES["refusal"], "I will not answer that."),
        (completion(None, refusal="K4"), "K4"),
        (completion([{"type": "refusal", "refusal": "No."}]), "No."),
    ],
)
def test_a_refusal_keeps_its_text(ask, response, text):
    reply = ask(response)
    assert (reply.text, reply.stop) == (text, Stop.REFUSAL)


def test_a_refusal_is_a_wrong_answer(study):
    [row] = study(completion(None, refusal="K4")).rows
    assert (row["reply"], row["correct"], row["cause"], row["calls"][0]["stop"]) == ("K4", False, "refusal", "refusal")


@pytest.mark.parametrize(
    ("kind", "response", "reason"),
    [
        ("openai", CASES["error inside a choice"], "upstream closed"),
        ("openai", error(200, "the provider is down"), "the provider is down"),
        ("openai", completion("K", "abort"), "abort"),
        ("openai", completion(""), "empty reply"),
        ("openai", completion(None, None, {"completion_tokens": 24}), "no reason why it ended"),
        ("openai", error(408, "too slow"), "HTTP 408: too slow"),
        ("openai", error(409, "conflict"), "HTTP 409: conflict"),
        ("ollama", Raw(200, '{"error": "the runner crashed"}'), "the runner crashed"),
        ("ollama", ollama("", done_reason="stop"), "empty reply"),
        ("ollama", ollama("K", done_reason=""), "did not finish"),
        ("ollama", ollama("", done_reason="load"), "did not finish"),
    ],
)
def test_a_failure_that_may_pass_is_tried_again_and_then_an_error(ask, server, kind, response, reason):
    reply = ask(response, kind=kind)
    assert reason in reply.error
    assert (len(server.requests), len(reply.attempts)) == (4, 3)  # the SDK adds no tries of its own


def test_a_rate_limit_inside_a_200_is_waited_out(ask):
    reply = ask(*[CASES["rate limit inside a 200"]] * 6, completion("K4"))
    assert reply.text == "K4"
    assert [each.error for each in reply.attempts] == ["the server reported an error: slow down"] * 6


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (CASES["no quota"], "no credit left"),
        (error(402, "Insufficient credits"), "Add credit"),
        (error(400, "Your credit balance is too low"), "Add credit"),
        (error(403, "key disabled"), "model.api_key_env"),
        (error(401, "key revoked"), "model.api_key_env"),
        (Raw(400, '[{"error": {"message": "API key expired. Please renew it."}}]'), "HTTP 400: API key expired"),
    ],
)
def test_no_quota_or_a_bad_key_stops_all_calls_at_once(server, response, message):
    server.reply = server.trial_reply = lambda _: response
    with pytest.raises(Stopped, match=message):
        next(replies_of(client(server), [QUESTION] * 100))
    assert len(server.requests) <= 8


def test_a_run_that_lost_its_quota_keeps_its_replies_and_resumes(server):
    server.reply = server.trial_reply = lambda _: "1" if len(server.requests) <= 20 else CASES["no quota"]
    command = [*server.model(), "family=arithmetic", "family.n=100"]
    assert "no credit left" in run(*command, code=1).err
    assert len(server.requests) <= 20 + 8
    kept = [record["reply"]["error"] for record in journaled()]
    assert set(kept) == {None}
    assert len(kept) >= 20 - 7  # a reply is chosen a moment after its request is counted
    server.requests, server.reply = [], lambda _: "1"
    run(*command)
    assert len(server.requests) == 100 - len(kept)


@pytest.mark.parametrize(
    "response",
    [
        error(403, "Blocked by the firewall"),
        error(400, "Bad text: invalid_api_key"),
        error(429, "Request too large for gpt"),
    ],
)
def test_what_is_about_one_prompt_costs_that_item_alone(ask, server, response):
    assert ask(response).stop is Stop.ERROR
    assert len(server.requests) == 1


def test_a_refused_temperature_exits_2_with_the_holdout_sealed(server):
    server.trial_reply = lambda body: CASES["temperature refused"] if "temperature" in body else "A desk."
    command = [*server.model(), "system=raw,truncate", "phase=holdout", "family.n=8", "budget=100"]
    message = run(*command, code=2).err
    assert "only the default temperature is supported" in message
    assert "model.temperature=null" in message
    assert is_sealed()
    assert server.requests == []
    assert run(*command, "model.temperature=null").study["claims"]


def test_cached_and_reasoning_tokens_are_recorded_and_the_servers_cache_lowers_no_bill(study):
    usage = {
        **{"prompt_tokens": 1000, "completion_tokens": 50},
        "prompt_tokens_details": {"cached_tokens": 800},
        "completion_tokens_details": {"reasoning_tokens": 48},
    }
    prices = ["model.price_input=10", "model.price_output=100"]
    entry = study(completion("K4", usage=usage), more=[*prices, "model.price_cached_input=1"]).summary["raw"]
    assert (entry["cached_tokens"], entry["reasoning_tokens"]) == (800, 48)
    assert entry["cost"] == pytest.approx((1000 * 10 + 50 * 100) / 1e6)


def test_reasoning_that_only_the_total_counts_is_billed_as_output(ask):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112}
    counted = ask(completion("K4", usage=usage)).usage
    assert (counted.output_tokens, counted.reasoning_tokens) == (102, 100)


def test_a_paid_reply_is_kept_though_the_server_counts_more_tokens_than_the_context(ask):
    assert ask(completion("K4", usage={"prompt_tokens": 9000})).text == "K4"


@BACKENDS
@pytest.mark.parametrize("status", [200, 500])
def test_a_reply_that_drips_ends_at_the_deadline_and_is_hung_up_on(ask, kind, status):
    earlier = set(threading.enumerate())
    reply = ask(Raw(status, " " * 4000, seconds_a_byte=0.05), kind=kind, timeout_s=0.3)
    assert reply.error == "no reply within 0.3 s"
    assert reply.latency_s < 20  # a tenth of what the whole reply takes
    wait_until(lambda: THREAD_NAME not in {each.name for each in set(threading.enumerate()) - earlier}, 20)


@BACKENDS
@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_huge_reply_is_an_error(ask, kind, status, is_packed):
    body = b" " * 17 * 2**20
    response = Raw(status, gzip.compress(body), {"Content-Encoding": "gzip"}) if is_packed else Raw(status, body)
    assert ask(response, kind=kind).error == "the reply is larger than the limit of 16 MB"


@pytest.mark.parametrize(
    ("statement", "reason"), [("time.sleep(30)", "no reply within 1 s"), ("return Reply(text='x' * 2**24)", "16 MB")]
)
def test_a_plugin_has_the_deadline_and_the_size_limit_and_no_trial_call(statement, reason):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text("kind: plugin\nplugin: mine.py\nname: mine\ntimeout_s: 1\n")
    Path("mine.py").write_text(
        "import time\nfrom recbench.plugins import ChatModel, Reply\nclass Mine(ChatModel):\n"
        f"    def chat(self, request):\n        print(1, file=open('calls', 'a'), flush=True)\n        {statement}\n"
    )
    assert reason in run("model=mine", "family.n=1", code=1).rows[0]["error"]
    assert Path("calls").read_text() == "1\n"


def test_a_stop_sequence_does_not_excuse_the_empty_reply_of_a_failing_server(ask):
    assert "empty reply" in ask(completion(""), stop="END").error
    assert ask(completion("", usage={"prompt_tokens": 9}), stop="END").stop is Stop.END


def test_an_empty_reply_is_never_taken_from_the_cache(study):
    assert study(ollama("", done_reason="stop", eval_count=1), kind="ollama").rows[0]["cause"] == "bad_format"
    assert study(ollama("K4"), kind="ollama").rows[0]["correct"]
    assert study(ollama("K7"), kind="ollama").rows[0]["correct"]


def test_each_distinct_reason_is_printed_with_its_count(server):
    def reply(_):
        number = len(server.requests)
        return error(400, "no tea") if number <= 2 else error(422, f"request r{number}x was lost")

    server.reply = reply
    lines = run(*server.model(), "family=arithmetic", "family.n=20", "run.in_flight=1", code=1).err.splitlines()
    reasons = [line.strip().partition(" (first in raw, ")[0] for line in lines if "×" in line]
    assert reasons == ["18 × HTTP 422: request r3x was lost", "2 × HTTP 400: no tea"]
