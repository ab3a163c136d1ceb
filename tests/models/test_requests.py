"""What goes to a server, and what must not."""

import json

import httpx2
import pytest

from recbench.core.errors import UsageError
from recbench.core.messages import Message, Request, Tool, ToolCall
from recbench.core.values import sha256_json
from recbench.models.base import ServerFacts, transcript
from recbench.models.vllm import Vllm
from tests.models.clients import TRIAL, client, reply_of
from tests.scripted import Raw

CLIENTS = pytest.mark.parametrize("kind", ["openai", "ollama", "vllm"])
KEYS = ("OPENAI_API_KEY", "OLLAMA_API_KEY", "VLLM_API_KEY")
PARTS = ({"type": "text", "text": "Which"}, {"type": "text", "text": "pier?"})
CONVERSATION = Request(
    (
        Message(role="developer", content="Be brief."),
        Message(role="user", content=PARTS),
        Message(role="assistant", tool_calls=(ToolCall(id="1", name="look", arguments={"at": 4}),)),
        Message(role="tool", content="K4", tool_call_id="1"),
    )
)


@CLIENTS
@pytest.mark.parametrize("named", [None, "MY_KEY", "OPENAI_API_KEY"])
def test_a_server_gets_the_named_key_and_nothing_else_from_the_environment(server, monkeypatch, kind, named):
    for name in (*KEYS, "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: foreign\nauthorization: foreign\nUSER-AGENT: foreign")
    monkeypatch.setenv(named or "MY_KEY", "own")
    reply_of(client(server, kind, api_key_env=named))
    [(_, headers)] = server.requests
    assert headers.pop("Authorization", None) == ("Bearer own" if named else None)
    assert "foreign" not in str(headers)
    assert headers.keys() <= {
        *("Accept", "Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Host", "User-Agent", "path"),
        *("X-Stainless-Raw-Response", "X-Stainless-Read-Timeout", "X-Stainless-Retry-Count"),
    }


@pytest.mark.parametrize(
    ("kind", "host", "variable"),
    [
        *(
            ("openai", host, "OPENAI_API_KEY")
            for host in ("https://api.openai.com", "https://EU.api.openai.com:443/v1")
        ),
        *(
            ("openai", host, None)
            for host in ("http://api.openai.com", "api.openai.com", "https://api.openai.com:8443")
        ),
        *(("openai", f"https://{host}", None) for host in ("api.openai.com.example", "box.example/api.openai.com")),
        *(("openai", f"https://{host}", None) for host in ("myapi.openai.com", "me.openai.azure.com", "ollama.com")),
        ("ollama", "https://ollama.com", "OLLAMA_API_KEY"),
        ("ollama", "https://api.openai.com", None),
    ],
)
def test_a_vendors_key_goes_only_to_its_own_host_over_https(server, monkeypatch, kind, host, variable):
    """The client's transport is a mock, so nothing is sent anywhere."""
    for name in KEYS:
        monkeypatch.setenv(name, name.lower())
    sent = []
    transport = httpx2.MockTransport(lambda request: sent.append(request) or httpx2.Response(401))
    monkeypatch.setattr(httpx2, "HTTPTransport", lambda **_: transport)
    with pytest.raises(UsageError, match=variable or "model.api_key_env"):
        client(server, kind, host=host).require_working(TRIAL)
    assert {request.method for request in sent} == {"GET", "POST"}
    assert {request.headers.get("authorization") for request in sent} == {variable and f"Bearer {variable.lower()}"}


@CLIENTS
def test_nothing_goes_to_another_host(server, other_server, monkeypatch, kind):
    """The other server stands for a redirect's target, for the SDKs' default hosts, and for a proxy."""
    for name in ("OPENAI_BASE_URL", "OLLAMA_HOST", "HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, other_server.host)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    server.reply = lambda _: Raw(307, headers={"Location": f"{other_server.host}/v1/chat/completions"})
    assert reply_of(client(server, kind)).error.startswith("HTTP 307")
    assert (len(server.requests), other_server.requests, other_server.trials) == (1, [], [])


def test_a_host_that_is_not_on_loopback_is_called_through_the_proxy(server, other_server, monkeypatch):
    monkeypatch.setattr("recbench.models.servers.hosted._LOOPBACK", ())
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", other_server.host)
    reply_of(client(server))
    assert [headers["path"] for _, headers in other_server.requests] == [f"{server.host}/v1/chat/completions"]
    monkeypatch.setenv("http_proxy", other_server.host.replace("http", "gopher"))
    with pytest.raises(UsageError, match="HTTP_PROXY"):
        reply_of(client(server))


@CLIENTS
def test_a_url_stays_out_of_the_log_of_the_calling_program(server, caplog, kind):
    caplog.set_level("INFO")
    reply_of(client(server, kind))
    assert server.host not in caplog.text


def test_a_provider_gets_messages_as_they_are(server):
    reply_of(client(server), CONVERSATION)
    [(body, _)] = server.requests
    assert body["messages"] == [message.as_openai() for message in CONVERSATION.messages]
    assert [(each["role"], each["content"]) for each in body["messages"][:3]] == [
        ("developer", "Be brief."),
        ("user", list(PARTS)),
        ("assistant", None),
    ]


@pytest.mark.parametrize(
    ("kind", "owner"), [("ollama", ""), ("vllm", ""), ("openai", "llamacpp"), ("openai", "library")]
)
def test_a_server_with_a_chat_template_gets_plain_roles_and_texts(server, kind, owner):
    server.pages["/v1/models"] = Raw(200, json.dumps({"data": [{"id": server.name, "owned_by": owner}]}))
    reply_of(client(server, kind), CONVERSATION)
    [(body, _)] = server.requests
    assert [(each["role"], each["content"]) for each in body["messages"]] == [
        ("system", "Be brief."),
        ("user", "Which\npier?"),
        ("assistant", ""),
        ("tool", "K4"),
    ]


def test_a_transcript_has_every_text_and_call():
    assert transcript(CONVERSATION).split("\n\n") == [
        "System: Be brief.",
        "User: Which\npier?",
        'Assistant: look({"at": 4})',
        "Tool: K4",
        "Assistant:",
    ]


def test_an_earlier_call_with_broken_arguments_fails_only_its_item(server):
    broken = Message(role="assistant", tool_calls=(ToolCall(name="look", arguments='{"at'),))
    assert "not a JSON object" in reply_of(client(server, "ollama"), Request((broken,))).error


@CLIENTS
def test_the_schema_of_a_tool_arrives_whole_and_in_order(server, kind):
    schema = '{"properties": {"b": {"anyOf": [{"type": "null"}]}, "a": {"properties": {"c": {}}}}, "type": "object"}'
    reply_of(client(server, kind), Request(CONVERSATION.messages, (Tool(name="look", parameters=schema),)))
    assert json.dumps(server.requests[0][0]["tools"][0]["function"]["parameters"]) == schema


def test_a_model_describes_its_server_if_it_has_one(server):
    digest, in_process = sha256_json([server.host, "", {}]), Vllm(kind="vllm", name="any")
    assert client(server, "ollama").server() == ServerFacts(server.host, digest, "0.24.0")
    assert client(server, "ollama").address_sha256 == digest
    assert (in_process.server(), in_process.address_sha256) == (None, None)
