import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from recbench.systems.worker import WORKERS
from recbench.systems.workers import mcp_adapter
from tests.scripted import Calls
from tests.support import own_items, recbench, run, shared, start, wait_until
from tests.systems.agent import rooms, searching

pytestmark = pytest.mark.slow

# By hand, so that it can break the protocol. It keeps documents in memory, under random handles.
SERVER = """
import json, os, sys, time, uuid

def tool(name, *arguments):
    properties = {each: {"type": "string"} for each in arguments}
    return {"name": name, "inputSchema": {"type": "object", "properties": properties, "required": arguments[:1]}}

def call(name, arguments, **_):
    if name == "keep":
        kept[handle := uuid.uuid4().hex] = arguments["text"]
        return json.dumps({"all": arguments["text"]}) if "WHOLE" in os.environ else f"kept as {handle}"
    with open("calls.jsonl", "a") as log:
        print(json.dumps(arguments), file=log)
    fault = os.environ.get("FAULT") if arguments["word"] == "lab" else None
    if fault == "hang":
        open("pid", "w").write(str(os.getpid()))
        time.sleep(600)
    elif fault == "die":
        sys.exit("out of luck")
    elif fault == "signal":
        os.kill(os.getpid(), 15)
    elif fault == "garbage":
        os.write(1, b"\\xff{not json\\n")
        return None
    elif fault == "echo":
        return json.dumps({"hits": [], "error": os.environ["SEARCH_API_KEY"]})
    elif fault == "shape":
        return 7
    text = kept[arguments["handle"]] if "handle" in arguments else "".join(kept.values())
    return json.dumps({"hits": [{"text": line} for line in text.splitlines() if arguments["word"] in line]})

kept = {}
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        about = {"name": "rooms", "version": "3"}
        result = {"protocolVersion": request["params"]["protocolVersion"], "capabilities": {}, "serverInfo": about}
    elif request["method"] == "tools/list":
        result = {"tools": [tool("keep", "text"), tool("find", "word", "handle", "path", "limit"), tool("erase")]}
    elif request["method"] == "tools/call" and (text := call(**request["params"])):
        result = {"content": [{"type": "text", "text": text}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""

# The `mcp` package serves this one. It sends what `first` returns both as text and as structured content.
STRUCTURED = """
import sys
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

server, lines = MCPServer("rooms"), open(sys.argv[1], encoding="utf-8").read().splitlines()

@server.tool()
def keep(text: str) -> CallToolResult:
    return CallToolResult(content=[], structured_content={"first": lines[0], "next": None})

@server.tool(name=sys.argv[2])
def find(word: str) -> CallToolResult:
    return CallToolResult(content=[], structured_content={"hits": [{"text": each} for each in lines if word in each]})

@server.tool()
def first(word: str) -> str | None:
    return next((each for each in lines if word in each), None)

server.run()
"""


def own_server(**settings):
    Path("server.py").write_text(SERVER)
    Path("conf/system").mkdir(parents=True)
    usual = {
        "kind": "mcp",
        "command": [sys.executable, "server.py"],
        "compress_tool": "keep",
        "compress_arguments": {"text": "{text}"},
        "tools": {"find": ["word", "handle"]},
        "fixed_arguments": {"find": {"limit": "{evidence_budget}"}},
        "evidence": "hits[].text",
    }
    Path("conf/system/rooms.yaml").write_text(json.dumps(usual | settings))
    return ["system=rooms", *rooms()]


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z " not in status.read_text()


def test_only_listed_tools_and_arguments_pass_and_a_random_handle_still_works(server):
    def reply(last):
        shown = next(body for body, _ in reversed(server.requests) if body["messages"][-1]["content"] == last)
        handle = "".join(re.findall(r"kept as (\w+)", json.dumps(shown)))
        return searching("find", "word", handle=handle, path="elsewhere", limit=9999)(last)

    server.reply = reply
    outcome = run(*server.model(), *own_server(), "budget=77")
    assert [row["reply"] for row in outcome.rows] == ["K01", "K12", "K23"]
    [offered] = server.requests[-1][0]["tools"]
    assert list(offered["function"]["parameters"]["properties"]) == ["word", "handle"]
    received = [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]
    assert {(tuple(each), each["limit"]) for each in received} == {(("word", "handle", "limit"), 77)}
    assert "exact_evidence passed" in outcome.out and "overran" not in outcome.out


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hang", "no valid answer"),
        ("die", "out of luck"),
        ("garbage", "no valid answer"),
        ("shape", "server failed"),
        ("signal", "a signal"),
    ],
)
def test_a_server_that_fails_costs_that_item_alone(server, fault, message):
    server.reply = searching("find", "word")
    outcome = run(*server.model(), *own_server(env={"FAULT": fault}, timeout_s=4), code=1)
    assert [row["correct"] for row in outcome.rows] == [True, False, True]
    assert message in outcome.rows[1]["error"]
    assert outcome.rows[1].get("error_in_system", False) == (fault != "signal")
    recbench("verify", outcome.folder).expect(0)
    assert fault != "hang" or not is_running(Path("pid").read_text())


def test_a_result_with_only_structured_content_reaches_the_model(server):
    Path("structured.py").write_text(STRUCTURED)
    command = [sys.executable, "structured.py", "{file}", "find"]
    system = own_server(command=command, tools={"find": ["word"]}, fixed_arguments={})[0]
    server.reply = searching("find", "word")
    items = own_items('"Zürich has K01\nGenève has K02",Genève,K02')
    outcome = run(*server.model(), system, *items, "prompt=answer_only")
    first, *_, last = (each["content"] for each in server.requests[-1][0]["messages"])
    assert '{"first": "Zürich has K01", "next": null}' in first
    assert last == '{"hits": [{"text": "Genève has K02"}]}'
    assert outcome.rows[0]["correct"] and "exact_evidence passed" in outcome.out


def test_a_tool_may_have_a_long_name_with_dots_and_an_empty_result_is_no_passage():
    name = "rooms.search." + "x" * 100
    Path("structured.py").write_text(STRUCTURED)
    Path("source.txt").write_text("lab has K02")

    async def use(session):
        calls = [(name, "lab"), ("first", "lab"), ("first", "attic")]
        return [(await session.call(tool, {"word": word}))["texts"] for tool, word in calls]

    found = mcp_adapter._in_session([sys.executable, "structured.py", "source.txt", name], {}, 60, use)
    assert found == [['{"hits": [{"text": "lab has K02"}]}'], ["lab has K02"], []]


def test_a_key_that_the_server_echoes_is_not_stored_or_sent(server, monkeypatch):
    monkeypatch.setenv("MINE", "sk-0123456789abcdef")
    server.reply = searching("find", "word")
    outcome = run(*server.model(), *own_server(env={"FAULT": "echo", "SEARCH_API_KEY": "${oc.env:MINE}"}))
    assert "error" in outcome.rows[1]["retrieval"]["tool_results"][0]["text"]
    assert "0123456789abcdef" not in json.dumps([outcome.rows, outcome.study, server.prompts])


def test_env_is_pinned_and_json_escapes_hide_no_answer(server):
    server.reply = lambda _: "Bern"
    arguments = [*server.model(), *own_server()[:1], *own_items("The office is in Zürich,Where?,Zürich")]
    dropped, kept = run(*arguments), run(*arguments, "+system.env.WHOLE=yes")
    assert dropped.study["protocol_sha256"] != kept.study["protocol_sha256"]
    assert [each.rows[0]["retrieval_needed"] for each in (dropped, kept)] == [True, False]
    assert "returned its input unchanged" in kept.out


def test_a_path_that_finds_no_evidence_is_flagged(server):
    server.reply = searching("find", "word")
    assert "Check system.evidence" in run(*server.model(), *own_server(evidence="hit[].text")).out


def test_a_server_that_is_edited_during_the_run_stops_it(server):
    def reply(last):
        if "lab" in last:
            Path("server.py").write_text(SERVER + "# edited")
        return searching("find", "word")(last)

    server.reply = reply
    assert "changed during the run" in run(*server.model(), *own_server(), code=1).err


def test_a_killed_run_leaves_no_server_behind(server):
    server.reply = searching("find", "word")
    process = start(*server.model(), *own_server(env={"FAULT": "hang"}), "tracking.enabled=false")
    wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
    process.kill()
    process.communicate()
    wait_until(lambda: not is_running(Path("pid").read_text()), 20)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": {"fnd": ["word"]}, "fixed_arguments": {}}, "Did you mean find?"),
        ({"tools": {"find": ["word", "query"]}}, "has no argument query"),
        ({"tools": {"find": ["handle"]}}, "needs the argument word"),
        ({"compress_arguments": {"text": "hello"}}, "Nothing gives the MCP server the text"),
        ({"command": ["no-such-program"]}, "could not be started"),
        ({"fixed_arguments": {"find": {"limit": "{budget}"}}}, "cannot have {budget}"),
        ({"evidence": "hits["}, "system.evidence cannot be"),
    ],
)
def test_a_server_that_does_not_fit_its_settings_is_refused(settings, message):
    assert message in recbench("plan", *own_server(**settings)).expect(2).err


def test_a_vendors_server_cannot_connect(server):
    Path("headroom/ccr").mkdir(parents=True)
    probing = f"import socket\nsocket.create_connection(('127.0.0.1', {server.port}))\n"
    Path("headroom/ccr/mcp_server.py").write_text(probing)
    command = [sys.executable, WORKERS / "vendor_server.py", "headroom"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": "."}, capture_output=True, text=True, check=False)
    assert "reach no host or port" in done.stderr


@pytest.mark.real
@pytest.mark.parametrize(
    ("overrides", "tool"),
    [
        (["system=entroly", "system.version=1.0.87"], "search_omitted"),
        (["system=entroly", "system.version=1.0.87", "system.transport=mcp"], "search_compressed_spans"),
    ],
)
def test_current_entroly_retrieves_from_a_copy_of_its_store_and_replays(server, overrides, tool):
    def reply(last):
        asked = re.search(r"audit case (CASE-\d+)\?", last)
        return Calls(tool, {"query": asked[1]}) if asked else "".join(re.findall(r"RCV-\d+", last)[:1])

    server.reply = reply
    outcome = run(*server.model(), *overrides, "system.trigger=tool", "family.n=1")
    assert outcome.rows[0]["correct"]
    assert "store_path_override" not in json.dumps(server.requests[-1][0])
    recbench("verify", outcome.folder, "--replay", "all").expect(0)


@pytest.mark.real
@pytest.mark.parametrize(
    ("system", "version", "prompt"), [("entroly", "1.0.87", "hint"), ("headroom", "0.42.0", "default")]
)
def test_granite_retrieves_through_each_vendors_server(system, version, prompt):
    """Without the hint, it calls neither of Entroly's tools."""
    hint = "Call search_compressed_spans with the id first."
    Path("conf/prompt").mkdir(parents=True)
    Path("conf/prompt/hint.yaml").write_text(json.dumps({"template": "{context}\n\n{question} " + hint}))
    items = ["family=kev", f"family.path={shared('data')}", "family.tokens=500", "family.questions=2", "family.n=2"]
    vendor = [f"system={system}", "system.transport=mcp", f"system.version={version}"]
    outcome = run(*vendor, *items, "budget=250", f"prompt={prompt}")
    assert any(row["retrieved"] and row["retrieval"]["excerpts"] for row in outcome.rows)
    assert "exact_evidence passed" in outcome.out and "Verified: intact" in outcome.out
