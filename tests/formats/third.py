"""The commands that made the sample in v3/."""

import os
from unittest import mock

from tests.scripted import completion, error
from tests.support import REPOSITORY, own_items, own_system, run

V3 = REPOSITORY / "tests/formats/v3"
KEEPING = """
def compress(text, question, budget, api_key, store):
    (store / "kept").write_text(text)
    return text[:4]

def retrieve(text, question, budget, store):
    return (store / "kept").read_text()
"""
USAGE = {
    **{"prompt_tokens": 40, "completion_tokens": 24},
    "prompt_tokens_details": {"cached_tokens": 32},
    "completion_tokens_details": {"reasoning_tokens": 20},
}


def holdout(server, *more, fails=False):
    """With a credential, a refusal, a reply that is cut off, and a retrieval whose first call may fail."""

    def reply(prompt):
        if "valve" in prompt or "Retrieved" in prompt:
            return completion("yes", usage=USAGE, reasoning_content="So it says.")
        if "pump 1" in prompt:
            return completion(None, refusal="No.")
        if "pump 2" in prompt:
            return completion(None, "length", USAGE, reasoning_content="Let me")
        return error(400, "too long") if fails else "RETRIEVE"

    server.name, server.reply = "scripted", reply
    system = own_system("keeping", KEEPING, "options: {api_key: '${oc.env:MY_KEY}'}")
    items = own_items(*(f"Every valve is well.,Is pump {number} well?,yes" for number in range(3)))
    settings = ["model.price_input=2", "model.stop=[END]", "model.seed=null", "model.extra_body.top_k=1"]
    with mock.patch.dict(os.environ, MY_KEY="not-stored"):
        command = [*server.model(), "name=continued", f"system=raw,{system}", "phase=holdout", *items, *settings]
        return run(*command, *more, code=int(fails))


def continued(server, *more):
    return holdout(server, "model.context_tokens=9000", "model.price_cached_input=0.5", *more)
