"""Granite's tool calls through the real servers."""

import contextlib
import json
import os
import subprocess

import pytest

from recbench.models.ollama import Ollama
from recbench.models.openai import OpenAI
from recbench.models.transformers import Transformers
from tests.models.clients import NAMED, SCHEMA, constrained, replies_of
from tests.models.granite_as_llama import granite_folder, granite_on_ollama
from tests.support import (
    REPOSITORY,
    Outcome,
    free_port,
    own_items,
    own_pipeline,
    program,
    recbench,
    run,
    serving,
    wait_until,
)
from tests.tool_loop import ITEMS, PIPELINE, assert_round_trip

pytestmark = pytest.mark.real


@pytest.fixture
def loop():
    return [own_pipeline(PIPELINE), *own_items(ITEMS[0]), "model.max_new_tokens=48", "model.context_tokens=1024"]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with granite_on_ollama(tmp_path_factory.mktemp("ollama")) as started:
        yield started


@contextlib.contextmanager
def llama_cpp(weights, *template):
    port, template = free_port(), template or ["--chat-template-file", granite_folder() / "chat_template.jinja"]
    options = ["--model", weights, "--alias", "granite", "--jinja", *template, "--threads", 1, "--ctx-size", 4096]
    with serving([program("llama-server"), *options, "--host", "127.0.0.1", "--port", port], port) as host:
        wait_until(lambda: "has granite" in recbench("doctor", f"model.host={host}").out)
        yield host


def test_real_ollama(ollama, loop):
    model = ["model=ollama", f"model.host={ollama[0]}"]
    assert_round_trip(run(*model, "model.name=granite", *loop).rows)
    toolless = ["model.name=toolless", "model.max_new_tokens=4"]  # without a template, it soon repeats itself
    assert "does not support tools" in run(*model, *loop, *toolless, code=2).err


@pytest.mark.parametrize("has_tools", [True, False])
def test_real_llama_cpp(ollama, loop, has_tools):
    with llama_cpp(ollama[1], *([] if has_tools else ["--chat-template", "chatml"])) as host:
        model = ["model=openai", "model.name=granite", f"model.host={host}"]
        if has_tools:
            assert_round_trip(run(*model, *loop).rows)
        else:
            assert "cannot take the tools" in run(*model, *loop, "model.max_new_tokens=4", code=2).err


@pytest.fixture(params=["ollama", "ollama's /v1", "llama.cpp", "transformers"])
def granite(request, ollama):
    settings = {"name": "granite", "max_new_tokens": 48, "context_tokens": 1024}
    if request.param == "llama.cpp":
        with llama_cpp(ollama[1]) as host:
            yield request.param, OpenAI(kind="openai", host=host, **settings)
    elif request.param == "transformers":
        yield request.param, Transformers(kind="transformers", path=granite_folder(), threads=1, **settings)
    else:
        backend = Ollama if request.param == "ollama" else OpenAI
        yield request.param, backend(kind=backend.KIND, host=ollama[0], **settings)


def test_a_real_backend_honours_each_constraint_or_refuses_it(granite):
    name, model = granite
    requests = {
        "free": constrained("Weather in Oslo and in Rome?"),
        "single": constrained("Weather in Oslo and in Rome?", parallel_tool_calls=False),
        "none": constrained(tool_choice="none"),
        "required": constrained(tool_choice="required"),
        "named": constrained(tool_choice=NAMED),
        "both": constrained(response_format=SCHEMA),
        "schema": constrained("Say hello.", tools=(), response_format=SCHEMA),
        "object": constrained("Say hello.", tools=(), response_format={"type": "json_object"}),
    }
    replies = dict(zip(requests, replies_of(model, requests.values(), in_flight=1), strict=True))
    refused = {key for key, reply in replies.items() if reply.error}
    also = {"llama.cpp": [], "transformers": ["required", "schema", "object"]}.get(name, ["required"])
    assert refused == {key for key, each in requests.items() if model.cannot_honour(each)} == {"named", "both", *also}
    assert [len(replies[key].tool_calls) for key in ("free", "single", "none")] == [2, 1, 0]
    assert replies["none"].tool_error is None
    if "schema" not in refused:
        assert json.loads(replies["schema"].text) == {"sky": "clear"}
        assert isinstance(json.loads(replies["object"].text), dict)


def test_real_vllm_in_process(vllm_python, loop):
    model = ["model=vllm", f"model.name={granite_folder()}", "model.dtype=float32", "model.eager=true"]
    command = [vllm_python, "-m", "recbench", *model, "model.memory_share=0.3", *loop, "tracking.enabled=false"]
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "src")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert_round_trip(Outcome(done.returncode, done.stdout, done.stderr).rows)
