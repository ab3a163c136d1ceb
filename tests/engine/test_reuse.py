import re
import shutil
import sys
from pathlib import Path

import pytest

from recbench.systems.packages import Entroly, Package
from tests.scripted import error
from tests.support import own_items, own_system, recbench, replies, run

# Each of these compresses any text to the word in `word.py`, which recbench does not know of.
READS_A_FILE = """
def compress(text, question, budget):
    return open("word.py").read().split("'")[1]
"""
IMPORTS_A_MODULE = """
import json, os, sys
from word import WORD

for request in map(json.loads, sys.stdin):
    print(json.dumps({"id": request["id"], "version": os.environ.get("RELEASE"), "text": WORD}), flush=True)
"""
MCP_SERVER = """
import json, sys
from word import WORD

for request in map(json.loads, sys.stdin):
    result = {
        "protocolVersion": request.get("params", {}).get("protocolVersion"),
        "capabilities": {},
        "serverInfo": {"name": "mine", "version": "1.30.0"},
        "tools": [{"name": "cut", "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}}],
        "content": [{"type": "text", "text": WORD}],
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def own_compressor(kind):
    """The function and the command declare the version in the variable RELEASE, if that is set."""
    own_system("mine", READS_A_FILE + "import os\nif 'RELEASE' in os.environ: version = lambda: os.environ['RELEASE']")
    if kind != "function":
        Path("mine.py").write_text(IMPORTS_A_MODULE if kind == "command" else MCP_SERVER)
        tools = "tools: {cut: [text]}\ncompress_tool: cut\ncompress_arguments: {text: '{text}'}" * (kind == "mcp")
        Path("conf/system/mine.yaml").write_text(f"kind: {kind}\ncommand: [{sys.executable}, -B, mine.py]\n{tools}")
    return ["system=mine", *own_items("one text,first,a", "another text,second,a")]


def compressed_with(word, *arguments, code=0):
    Path("word.py").write_text(f"WORD = '{word}'")
    return {row["compression"]["active"] for row in run(*arguments, code=code).rows}


def test_identical_calls_run_once_and_stay_out_of_latency(server):
    first, second = run(*server.model(), "budget=300,600").summary.values()
    assert len(server.requests) == 4
    assert (first["reused_calls"], second["reused_calls"], second["latency_p50_s"]) == (0, 4, None)


@pytest.mark.parametrize(
    ("change", "reused"), [("budget=9", 2), ("run.cache=false", 0), ("model.max_new_tokens=9", 0), ("digest", 0)]
)
def test_the_development_cache_is_keyed_by_weights_and_settings(server, change, reused):
    command = [*server.model("ollama"), "family.n=2"]
    run(*command)
    if change == "digest":
        server.digest, change = "b" * 64, "budget=9"
    assert run(*command, change).summary["raw"]["reused_calls"] == reused


@pytest.mark.parametrize("kind", ["function", "command", "mcp"])
def test_code_without_a_version_compresses_anew_in_each_study(server, kind):
    command = [*server.model("ollama"), *own_compressor(kind)]
    assert [compressed_with(word, *command) for word in ("old", "new", "old")] == [{"old"}, {"new"}, {"old"}]
    assert sum("second" in str(body) for body, _ in server.requests) == 2  # the third study has the first one's calls


@pytest.mark.parametrize("kind", ["function", "command"])
def test_code_with_a_version_is_reused_until_that_changes(server, kind, monkeypatch):
    command = [*server.model(), *own_compressor(kind)]
    monkeypatch.setenv("RELEASE", "1")
    assert compressed_with("old", *command) == compressed_with("new", *command) == {"old"}
    monkeypatch.setenv("RELEASE", "2")
    assert compressed_with("new", *command) == {"new"}


def test_a_study_with_another_checker_compresses_anew(server):
    command = [*server.model(), *own_compressor("function")]
    compressed_with("old", *command)
    assert compressed_with("new", *command, "family.checker=contains") == {"new"}


def test_a_retry_of_errors_compresses_anew_and_pays_only_for_new_requests(server):
    command = [*server.model(), *own_compressor("function")]
    server.reply = lambda prompt: error(400, "no") if "second" in prompt else "a"
    assert compressed_with("old", *command, code=1) == compressed_with("old", *command, code=1) == {"old"}
    assert len(server.requests) == 2 + 1
    assert compressed_with("new", *command, code=1) == {"new"}


def test_an_interrupted_study_keeps_its_compressions_and_says_how_to_drop_them(server):
    command = [*server.model(), *own_compressor("function"), "family.n=1"]
    Path("word.py").write_text("WORD = 'old'")
    run(*command, "run.max_tokens=1", code=1)
    assert compressed_with("new", *command) == {"old"}
    notices = [run(*command, "run.max_tokens=1", code=1).err for _ in range(2)]
    shutil.rmtree(re.search(r"delete (\S+)\.$", notices[1], re.M)[1])
    assert compressed_with("newer", *command) == {"newer"}


@pytest.mark.parametrize(("python", "expected"), [(None, "old"), (sys.executable, "new")])
def test_a_shipped_compressor_is_reused_unless_it_runs_in_the_users_interpreter(server, monkeypatch, python, expected):
    """A stand-in takes the place of the package, which would have to be installed."""
    Path("entroly_adapter.py").write_text(f"{READS_A_FILE}version = lambda: '{Entroly(kind='entroly').version}'")
    monkeypatch.setattr("recbench.systems.packages.WORKERS", Path.cwd())
    monkeypatch.setattr(Package, "_interpreter", lambda _: sys.executable)
    command = [*server.model(), "system=entroly_compress", *own_items("c,q,a")]
    command += [f"system.python={python}"] if python else []
    assert [compressed_with(word, *command) for word in ("old", "new")] == [{"old"}, {expected}]


def test_a_holdout_never_uses_the_cache(server):
    Path("t.csv").write_text("context,question,answer\nc,q,a\n")
    command = [*server.model("ollama"), "family=records", "family.path=t.csv"]
    run(*command)
    assert run(*command, "phase=holdout").summary["raw"]["reused_calls"] == 0


def test_rerun_gives_the_same_protocol_and_takes_only_unhashed_overrides(server):
    first = run(*server.model(), "system=raw,truncate", "family.n=2")
    [protocol] = Path("protocols").glob("*.yaml")
    again = run("rerun", protocol, "paths.root=elsewhere", f"model.host={server.host}/v1", "run.in_flight=2")
    assert again.study["protocol_sha256"] == first.study["protocol_sha256"]
    assert replies(again) == replies(first)
    assert str(server.port) not in protocol.read_text().replace(first.study["protocol_sha256"], "")
    for override in ("family.n=3", "phase=holdout", "system=raw", "model.name=other"):
        assert "cannot change here" in run("rerun", protocol, override, code=2).err


def test_rerun_names_each_identity_that_drifted(server):
    Path("t.csv").write_text("context,question,answer\nc,q,a\n")
    system = own_system("mine", "compress = lambda text, question, budget: text")
    run(*server.model("ollama"), f"system={system}", "family=records", "family.path=t.csv")
    server.digest = "b" * 64
    Path("mine.py").write_text("compress = lambda text, question, budget: ''")
    Path("t.csv").write_text("context,question,answer\nc,q,b\n")
    refusal = run("rerun", *Path("protocols").glob("*.yaml"), code=2).err
    for key in (f"models.{server.name}.digest", "systems.mine.code_sha256", "families.records.source_sha256"):
        assert key in refusal


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kind: raw", "kind: command\n      command: [touch, ran]", "never writes"),
        ("kind: recovery", "kind: plugin\n      plugin: evil.py", "code was not given"),
        ("kind: raw", "kind: !!python/object/apply:os.mkdir [ran]", "not plain YAML"),
        ("kind: raw", "kind: raw\n      _target_: os.mkdir", "no key system._target_"),
    ],
)
def test_nothing_in_a_protocol_is_executed(server, old, new, message):
    run(*server.model(), "family.n=1")
    Path("evil.py").write_text("open('ran', 'w')")
    Path("sent.yaml").write_text(next(Path("protocols").glob("*.yaml")).read_text().replace(old, new))
    assert message in recbench("rerun", "sent.yaml").expect(2).err
    assert not Path("ran").exists()
