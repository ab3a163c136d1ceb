"""The examples of docs/models.md, each against a mock with that provider's demands."""

import re

import pytest

from tests.config.support import write_config
from tests.scripted import Raw, error
from tests.support import REPOSITORY, run

EXAMPLES = dict(
    re.findall(r'title="conf/model/(\w+)\.yaml"\n(.*?)```', (REPOSITORY / "docs/models.md").read_text(), re.S)
)
BEARER = ("Authorization", "Bearer the-key")
DEMANDS = {  # the path, the header with the key, the fields that it refuses, and what /models gives
    "openai_reasoning": ("/v1/chat/completions", BEARER, {"max_tokens", "temperature"}, None),
    "azure": (
        "/openai/deployments/my-deployment/chat/completions?api-version=2024-10-21",
        ("Api-Key", "the-key"),
        set(),
        404,
    ),
    "gemini": ("/v1beta/openai/chat/completions", BEARER, {"seed", "chat_template_kwargs", "repetition_penalty"}, None),
    "anthropic": ("/v1/chat/completions", BEARER, set(), 401),
    "openrouter": ("/api/v1/chat/completions", BEARER, set(), None),
}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() | DEMANDS.keys()))
def test_an_example_is_taken_by_its_provider(server, monkeypatch, name):
    example, (path, (header, key), refused, listing) = EXAMPLES[name], DEMANDS[name]
    if "api_key_env" not in example:  # the mock is not OpenAI's host
        example += "api_key_env: OPENAI_API_KEY"
    write_config(f"model/{name}", re.sub(r"https://[^/]+", server.host, example))
    monkeypatch.setenv(re.search(r"api_key_env: (\w+)", example)[1], "the-key")
    server.name = re.search(r"^name: (.+)", example, re.M)[1]
    if listing:
        server.pages[path.replace("chat/completions", "models")] = Raw(listing)
    server.trial_reply = lambda body: error(400, "unknown field") if refused & body.keys() else "A desk."
    assert run(f"model={name}", "family.n=1").rows[0]["correct"]
    [(_, headers)] = server.requests
    assert (headers["path"], headers[header]) == (path, key)
