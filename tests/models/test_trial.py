"""The call that is made before a study opens, and the fields of a request."""

import json

import pytest

from recbench.core.errors import Stopped, UsageError
from recbench.models.ollama import Ollama
from tests.models.clients import TRIAL, client, reply_of
from tests.scripted import Raw, completion, error
from tests.support import is_sealed, own_items, run

pytestmark = pytest.mark.slow

HOLDOUT = ["phase=holdout", "family.n=2"]


def listing(*names, owner="someone"):
    return Raw(200, json.dumps({"data": [{"id": name, "owned_by": owner} for name in names]}))


@pytest.mark.parametrize("kind", ["openai", "ollama", "vllm"])
def test_one_trial_call_has_the_real_settings_and_no_item(server, kind):
    run(*server.model(kind), *HOLDOUT, "model.stop=[END]", "model.max_new_tokens=7", "prompt.system=Be brief.")
    [(trial, _)], (real, _) = server.trials, server.requests[0]
    assert [message["role"] for message in trial.pop("messages")] == ["system", "user"]
    assert trial == {key: value for key, value in real.items() if key != "messages"}


@pytest.mark.parametrize(
    ("response", "fix"),
    [
        (error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."), "limit_field=max_c"),
        (error(400, "Unrecognized request argument supplied: max_completion_tokens"), "limit_field=max_tokens"),
        (error(400, "max_tokens is too large: 99999"), "model.max_new_tokens"),
        (error(400, "This model's maximum context length is 16 tokens"), "model.context_tokens"),
        (Raw(400, json.dumps([{"error": {"message": 'Unknown name "seed": Cannot find field.'}}])), "model.seed=null"),
        (error(400, "not supported with this model", param="stop"), "model.stop=[]"),
        (Raw(400, '{"error": "\\"smol\\" does not support thinking"}'), "model.thinking=null"),
        (error(400, "top_k must be positive"), "top_k in model.extra_body"),
        (error(401, "no such key"), "model.api_key_env"),
        (error(429, "no credit left", code="insufficient_quota"), "Add credit"),
        (error(500, "out of order"), "model.name"),
        (Raw(200, "<html>"), "model.host"),
        (Raw(200, " " * 99, seconds_a_byte=0.05), "model.timeout_s"),
    ],
)
def test_a_failed_trial_names_the_fix(server, response, fix):
    server.trial_reply = response
    with pytest.raises(UsageError) as refusal:
        client(server, extra_body={"top_k": 0}, timeout_s=2).require_working(TRIAL)
    assert fix in str(refusal.value)


@pytest.mark.parametrize("page", [Raw(404), Raw(401), Raw(403), Raw(503), Raw(200, "<html>"), listing("another")])
def test_the_list_of_models_does_not_decide(server, page):
    server.pages["/v1/models"], model = page, client(server)
    model.require_working(TRIAL)
    server.reply = lambda _: error(400, "no")
    assert reply_of(model).error == "HTTP 400: no"


def test_a_server_that_is_no_longer_ready_stops_the_run(server):
    server.pages["/v1/models"], server.reply = Raw(503), lambda _: Raw(503)
    with pytest.raises(Stopped, match="is not ready"):
        reply_of(client(server))


def test_llama_cpp_is_not_taken_for_a_model_that_it_does_not_have(server):
    server.pages["/v1/models"] = listing("another", owner="llamacpp")
    with pytest.raises(UsageError, match="name to one of another"):
        client(server).require_working(TRIAL)


def test_a_server_that_reasons_though_told_not_to_is_refused(server):
    server.trial_reply = completion("A desk.", reasoning_content="Hm.")
    with pytest.raises(UsageError, match=r"ignores model\.thinking=false"):
        client(server, thinking=False).require_working(TRIAL)


def test_a_trial_that_reasons_to_the_limit_warns(server, capsys):
    server.trial_reply = completion(None, "length", reasoning_content="Hm")
    client(server).require_working(TRIAL)
    assert "used all 1024 tokens before it had answered" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["openai", "ollama"])
def test_a_holdout_with_a_prompt_over_the_context_stays_sealed_and_pays_for_no_item(server, kind):
    command = [*server.model(kind), *own_items("short,q,a", f"{'long ' * 200},q,a"), "phase=holdout"]
    assert "raise model.context_tokens" in run(*command, "model.context_tokens=100", code=2).err
    assert is_sealed()
    assert server.requests == []
    run(*command, "model.context_tokens=400")


@pytest.mark.parametrize(
    ("kind", "owner", "fields"),
    [
        ("openai", "someone", {"reasoning_effort": "none"}),
        ("openai", "llamacpp", {"chat_template_kwargs": {"enable_thinking": False}, "repeat_penalty": 1}),
        ("openai", "vllm", {"chat_template_kwargs": {"enable_thinking": False}, "repetition_penalty": 1}),
        ("vllm", "someone", {"chat_template_kwargs": {"enable_thinking": False}, "repetition_penalty": 1}),
    ],
)
def test_each_server_gets_its_own_fields(server, kind, owner, fields):
    server.pages["/v1/models"] = listing(server.name, owner=owner)
    reply_of(client(server, kind, thinking=False, temperature=None, seed=None, stop=r"\n", extra_body={"top_k": 1}))
    [(body, _)] = server.requests
    del body["messages"]
    assert body == {"model": server.name, "max_tokens": 1024, "stop": ["\n"], "top_k": 1, **fields}


def test_ollama_is_told_not_to_cut_and_not_to_penalise(server):
    settings = ["model.thinking=false", "model.seed=null", "model.stop=[END]", "model.extra_body.options.top_k=1"]
    outcome = run(*server.model("ollama"), "family.n=1", *settings)
    [(body, _)] = server.requests
    assert (body["truncate"], body["shift"], body["think"]) == (False, False, False)
    penalties = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
    assert (
        body["options"]
        == {"temperature": 0, "num_ctx": 8192, "num_predict": 1024, "stop": ["END"], "top_k": 1} | penalties
    )
    assert outcome.study["environment"]["servers"] == [{"model": server.name, "host": server.host, "version": "0.24.0"}]


def test_ollama_warms_a_model_again_after_another_one(server):
    server.by_model["second"] = server.reply
    run(*server.model("ollama"), f"model.name={server.name},second", "family.n=1")
    assert [body["model"] for body, _ in server.trials] == [server.name, "second"] * 2


def test_an_ollama_that_cuts_prompts_is_refused(server):
    server.pages["/api/version"] = Raw(200, '{"version": "0.12.5"}')
    assert "Upgrade it to 0.12.6" in run(*server.model("ollama"), *HOLDOUT, code=2).err
    assert is_sealed()


@pytest.mark.parametrize(
    ("kind", "extra_body", "fix"),
    [
        ("openai", {"temperature": 1}, "Use model.temperature"),
        ("openai", {"stream": True}, "Leave it out"),
        ("ollama", {"options": {"num_predict": 1}}, "Use model.max_new_tokens"),
    ],
)
def test_extra_body_cannot_undo_a_setting(server, kind, extra_body, fix):
    with pytest.raises(UsageError, match=fix):
        client(server, kind, extra_body=extra_body)


def test_only_a_server_takes_extra_body():
    for model in (["model=vllm", "model.name=x"], ["model=smollm2_135m"]):
        assert "extra_body" in run(*model, "model.extra_body.top_k=1", code=2).err


@pytest.mark.parametrize(
    ("variable", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (' "box:1234" ', "http://box:1234"),
        ("box/ollama/", "http://box:11434/ollama"),
        ("https://box/ollama", "https://box/ollama"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, variable, url):
    monkeypatch.setenv("OLLAMA_HOST", variable)
    address = Ollama(kind="ollama", name="any").address
    assert address.origin + address.path == url
