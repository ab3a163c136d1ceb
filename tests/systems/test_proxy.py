"""A proxy between recbench and itself: what is billed, what fails, and what is left running."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from recbench.files import cache_folder
from recbench.systems.proxy import HeadroomProxy
from tests.scripted import Calls, Raw
from tests.support import REPOSITORY, is_sealed, journaled, recbench, run, start, wait_until
from tests.systems.agent import asked_room, rooms

pytestmark = pytest.mark.slow

# `act` is the part that each test writes. `ask` calls the upstream, with the client's headers if it is given them.
PROXY = """
import json, os, subprocess, sys, threading, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

def note(**facts):
    with open("notes.jsonl", "a") as file:
        file.write(json.dumps({"pid": os.getpid(), **facts}) + "\\n")

def ask(body, headers=(), url=None):
    passed_on = {name: value for name, value in dict(headers).items() if name.startswith("X-")}
    try:
        return json.load(urlopen(Request(url or f"{UPSTREAM}/chat/completions", json.dumps(body).encode(), passed_on)))
    except HTTPError as error:
        return error.code

def saying(text, body):
    return {**body, "messages": [{"role": "user", "content": text}]}

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = body["messages"][-1]["content"]
        answer = ask(body) if "room 7" in last else act(body, last, self.headers)
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

def act(body, last, headers):
ACT

UPSTREAM, kept = sys.argv[2], {}
note(child=subprocess.Popen(["sleep", "600"]).pid)
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""

FAMILY = """
import json
from recbench.plugins import Conversation, Family, Item, Message, ToolCall

TOOLS = [{"name": name, "parameters": {"type": "object", "properties": {}}} for name in ("orders", "refund")]


class Desk(Family):
    HAS_CONVERSATIONS = True

    def items(self, split, seed, source):
        for number in range(100):
            messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": f"Customer {number} here."}]
            for turn in range(3):
                rows = [{"id": f"{number}/{turn}/{n}", "note": f"Box {n} was shipped. " * 40} for n in range(30)]
                call = {"id": f"c{turn}", "type": "function", "function": {"name": "orders", "arguments": "{}"}}
                messages += [
                    {"role": "assistant", "content": None, "tool_calls": [call]},
                    {"role": "tool", "tool_call_id": f"c{turn}", "content": json.dumps(rows)},
                ]
                turn_input = Conversation(messages, TOOLS, {"tool_choice": "required"}, origin=f"{split}-{number}")
                reply = Message(role="assistant", tool_calls=(ToolCall(name="refund"),))
                yield Item(f"{number}/{turn}", turn_input, reply, group=number)
"""


def proxy(act="return ask(body)", **settings):
    Path("proxy.py").write_text(PROXY.replace("ACT", "\n".join(f"    {line}" for line in act.splitlines())))
    usual = {"kind": "proxy", "command": [sys.executable, "-S", "proxy.py", "{port}", "{upstream}"]}
    Path("conf/system").mkdir(parents=True, exist_ok=True)
    Path("conf/system/mine.yaml").write_text(json.dumps(usual | settings))
    return "system=mine"


@pytest.fixture
def questions(server):
    """The model knows all three answers."""
    server.reply = lambda last: {"hall": "K01", "lab": "K12", "attic": "K23"}.get(asked_room(last), "Noted.")
    return [*server.model(), *rooms()]


@pytest.fixture
def desk(server):
    """Three conversations of three turns."""
    Path("desk.py").write_text(FAMILY)
    Path("conf/family").mkdir(parents=True)
    Path("conf/family/desk.yaml").write_text("kind: plugin\nplugin: desk.py\n")
    server.reply = lambda last: Calls("refund", {})
    return [*server.model(), "family=desk", "family.n=9"]


def notes(key):
    lines = Path("notes.jsonl").read_text().splitlines() if Path("notes.jsonl").exists() else []
    return [each for each in map(json.loads, lines) if key in each]


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def assert_nothing_is_left():
    started = [pid for each in notes("child") for pid in (each["pid"], each["child"])]
    assert started
    wait_until(lambda: not any(map(is_running, started)), 10)


def replayed(outcome, server, *more):
    return recbench("verify", outcome.folder, "--replay", "all", *more, f"model.host={server.host}")


def test_a_proxy_that_asks_twice_is_billed_twice(questions, server):
    proxy("ask(body)\nreturn ask(body)")
    outcome = run(*questions, "system=raw,mine")
    raw, mine = outcome.rows[:3], outcome.rows[3:]
    assert [row["total_tokens"] for row in mine] == [2 * row["total_tokens"] for row in raw]
    assert all(row["correct"] and len(row["calls"]) == 2 for row in mine)
    assert_nothing_is_left()
    command = json.dumps([sys.executable, "-S", "proxy.py", "{port}", "{upstream}"])
    replayed(outcome, server, f"system.mine.command={command}").expect(0)


def test_calls_that_are_made_at_once_all_count_though_the_proxy_waits_for_none(questions, server):
    server.delay_s = 0.3
    act = """
for n in range(3):
    threading.Thread(target=ask, args=(saying(f"{n} {last[:40]}", body),)).start()
time.sleep(0.5)
return {"choices": [{"message": {"content": "K12"}}]}"""
    rows = run(*questions, proxy(act)).rows
    for row, room in zip(rows, ["hall", "den", "gym"], strict=True):
        assert sorted(call["prompt"][0] for call in row["calls"] if room in call["prompt"]) == ["0", "1", "2"]
    assert len(server.requests) == 9
    assert [row["correct"] for row in rows] == [False, True, False]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("print('out of luck', file=sys.stderr, flush=True); os._exit(1)", "out of luck"),
        ("time.sleep(600)", "system.timeout_s"),
        ("return 503", "HTTP 503"),
        ("return ['junk']", "junk"),
        (
            "return ask({**body, 'messages': [{'role': 'tool', 'tool_call_id': 'x', 'content': ''}]})",
            "without its call",
        ),
        ("return ask({**body, 'model': 'dearer'})", "dearer"),
        ("ask(body, url=f'{UPSTREAM}/embeddings')", "/embeddings"),
    ],
    ids=["dies", "hangs", "error", "garbage", "history", "model", "endpoint"],
)
def test_a_failure_costs_one_item_loses_no_call_and_leaves_no_process(questions, server, fault, reason):
    act = f"note(last=last)\nanswer = ask(body)\nif 'den has' in last:\n    {fault}\nreturn answer"
    outcome = run(*questions, proxy(act, timeout_s=2), code=1)
    first, failed, last = outcome.rows
    assert (first["correct"], failed["error_in_system"], last["correct"]) == (True, True, True)
    assert reason in failed["error"]
    assert [call["reply"] for call in failed["calls"]] == ["K12"]
    assert failed["total_tokens"] > 0
    assert len(server.requests) == 3
    before, during, after = (each["pid"] for each in notes("last"))
    assert before == during != after
    assert_nothing_is_left()
    recbench("verify", outcome.folder).expect(0)


def test_waiting_for_the_model_is_no_hang(questions, server):
    server.delay_s = 1.5
    assert run(*questions, proxy(timeout_s=1), "family.n=1").rows[0]["correct"]


@pytest.mark.parametrize("passes_headers_on", [False, True])
def test_retries_after_an_item_has_ended_reach_no_model(desk, server, passes_headers_on):
    server.reply = lambda last: Calls("refund", "{broken" if '"0/1/0"' in last else {})
    act = f"""
headers = headers if {passes_headers_on} else ()
note(last=last[:16])
def retry():
    while True:
        note(retry=ask(saying("Once more.", body), headers))
        time.sleep(0.01)
if (answer := ask(body, headers)) == 400:
    threading.Thread(target=retry).start()
time.sleep(0.05)
return answer"""
    rows = run(*desk, proxy(act)).rows
    assert [len(row["calls"]) for row in rows] == [1] * 9
    assert [row["item_id"] for row in rows if not row["correct"]] == ["0/1"]
    assert "Once more." not in server.prompts
    assert len({each["pid"] for each in notes("last")}) == (1 if passes_headers_on else 2)
    assert not passes_headers_on or {each["retry"] for each in notes("retry")} == {400}


def test_a_proxy_that_never_stops_asking_is_stopped(questions, server):
    rows = run(*questions, proxy("while True:\n    ask(body)", max_calls=3), code=1).rows
    assert [(len(row["calls"]), row["error_in_system"]) for row in rows] == [(3, True)] * 3
    assert len(server.requests) == 9


def test_a_killed_run_keeps_its_calls_and_leaves_no_process(questions, server):
    act = "answer = ask(body)\nif 'den has' in last and not os.path.exists('go'):\n"
    system = proxy(act + "    note(hangs=1)\n    time.sleep(600)\nreturn answer")
    process = start(*questions, system, "tracking.enabled=false")
    wait_until(lambda: notes("hangs"))
    process.kill()
    process.communicate()
    assert_nothing_is_left()
    assert len(journaled()) == 2
    Path("go").touch()
    assert all(row["correct"] for row in run(*questions, system).rows)
    assert len(server.requests) == 3


def test_a_cap_stops_a_proxy_half_way_and_the_run_resumes(questions, server):
    system = proxy("ask(body)\nreturn ask(body)")
    server.usage = lambda body: (1000, 3)
    run(*questions, system, "run.max_tokens=3000", code=1)
    assert 0 < len(server.requests) == len(journaled()) < 6
    assert_nothing_is_left()
    assert [len(row["calls"]) for row in run(*questions, system).rows] == [2] * 3
    assert len(server.requests) == 6


def test_an_early_stop_leaves_no_process(desk, server):
    server.reply = lambda last: Calls("orders" if last == "Help." else "refund", {})
    proxy("return ask(saying('Help.', body))", workers=2)
    outcome = run(*desk, "family.n=150", "system=raw,mine", "phase=holdout", "policy.stop_early=true")
    assert 0 < outcome.summary["mine"]["n"] < 150
    assert_nothing_is_left()


def test_a_conversation_stays_with_one_process_and_keeps_its_order(desk, server):
    server.delay_s = 0.2
    rows = run(*desk, proxy("note(turn=json.loads(last)[0]['id'])\nreturn ask(body)", workers=2)).rows
    seen = defaultdict(list)
    for each in notes("turn"):
        seen[each["turn"][0], each["pid"]].append(each["turn"][2])
    assert list(seen.values()) == [["0", "1", "2"]] * 3
    assert len({pid for _, pid in seen}) == 2
    assert all(row["correct"] for row in rows)
    assert {row["calls"][0]["constraints"]["tool_choice"] for row in rows} == {'"required"'}


def test_no_cell_or_repeat_is_answered_from_anothers_cache(desk, server):
    act = "if last not in kept:\n    kept[last] = ask(body)\nreturn kept[last]"
    rows = run(*desk, proxy(act), "system.max_calls=4,5", "repeats=2", "model.temperature=0.5").rows
    assert [len(row["calls"]) for row in rows] == [1] * 36


def test_the_proxy_gets_no_key_and_sets_no_sampling(questions, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-user-0123456789")
    act = """
wrong_path = ask(body, url=UPSTREAM.rsplit("/", 2)[0] + "/v1/chat/completions")
note(seen=[dict(os.environ), dict(headers), body], wrong_path=wrong_path)
return ask({**body, "temperature": 1.7, "max_tokens": 7777}, url=os.environ["BASE"][:-3] + "/chat/completions")"""
    env = {"BASE": "{upstream}", "http_proxy": server.host}
    assert all(row["correct"] for row in run(*questions, proxy(act, env=env)).rows)
    assert "sk-of-the-user" not in Path("notes.jsonl").read_text()
    assert {(each["seen"][2]["model"], each["wrong_path"]) for each in notes("seen")} == {(server.name, 404)}
    assert len(server.requests) == 3
    assert not re.search(r"1\.7|7777", json.dumps([body for body, _ in server.requests]))


def test_another_model_is_billed_as_itself(questions, server):
    server.by_model["small"] = lambda last: "A hint."
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/helper.yaml").write_text(f"kind: openai\nname: small\nhost: {server.host}\n")
    system = proxy("ask({**body, 'model': 'helper'})\nreturn ask(body)", models=["helper"])
    [row] = run(*questions, system, "family.n=1").rows
    assert [call["reply"] for call in row["calls"]] == ["A hint.", "K01"]
    assert row["calls"][0]["model"] == "helper"


def test_openais_own_client_can_stream_a_tool_call_from_a_chunked_request(desk):
    act = """
import httpx2, openai
from openai.lib.streaming.chat import ChatCompletionStreamState
def in_chunks(request):
    del request.headers["Content-Length"]
    request.headers["Transfer-Encoding"] = "chunked"
chunking = httpx2.Client(event_hooks={"request": [in_chunks]})
client, state = openai.OpenAI(base_url=UPSTREAM, api_key="none", http_client=chunking), ChatCompletionStreamState()
for chunk in client.chat.completions.create(**body, stream=True):
    state.handle_chunk(chunk)
note(usage=state.current_completion_snapshot.usage.prompt_tokens)
[call] = state.current_completion_snapshot.choices[0].message.tool_calls
function = {"name": call.function.name, "arguments": call.function.arguments}
return {"choices": [{"message": {"tool_calls": [{"id": call.id, "function": function}]}}]}"""
    system = proxy(act, command=[sys.executable, "proxy.py", "{port}", "{upstream}"])
    [row] = run(*desk, system, "family.n=1").rows
    assert row["correct"]
    assert notes("usage")[0]["usage"] == row["calls"][0]["usage"]["prompt_tokens"] > 0


@pytest.mark.parametrize(
    ("edit", "settings", "reason"),
    [
        (("answer = ask(body) if", "answer = {'choices': [{'message': {}}]} if"), {}, "without calling"),
        (("UPSTREAM, kept =", "sys.exit('no licence'); _ ="), {}, "no licence"),
        (("", ""), {"command": [sys.executable, "proxy.py", "{port}"]}, "{upstream}"),
        (("", ""), {"command": [sys.executable, "-m", "proxy", "{port}", "{upstream}"]}, "system.version"),
        (("", ""), {"command": ["./missing", "{port}", "{upstream}"], "version": 1}, "could not be started"),
    ],
)
def test_what_cannot_work_is_refused_before_a_holdout_opens(desk, server, edit, settings, reason):
    system = proxy(**settings)
    Path("proxy.py").write_text(Path("proxy.py").read_text().replace(*edit))
    assert reason in run(*desk, system, "phase=holdout", code=2).err
    assert is_sealed()
    assert not server.requests


def test_code_that_changes_before_a_restart_stops_the_run(questions, server):
    outcome = run(*questions, proxy("ask(body)\nopen('proxy.py', 'a').write('# new')\nos._exit(1)"), code=1)
    assert "changed during the run" in outcome.err
    assert len(server.requests) == 1


def test_a_failed_call_is_not_the_proxys_failure(questions, server):
    answer = server.reply
    server.reply = lambda last: Raw(400) if "den has" in last else answer(last)
    rows = run(*questions, proxy(), code=1).rows
    assert [row["correct"] for row in rows] == [True, False, True]
    assert rows[1]["error"] == rows[1]["calls"][0]["error"]
    assert not rows[1].get("error_in_system")


@pytest.mark.real
def test_headroom_compresses_every_turn_and_its_retrieval_is_reported(desk, server):
    server.reply = lambda last: Calls("headroom_retrieve", {"hash": "a"}) if "2/2/0" in last else Calls("refund", {})
    outcome = run(*desk, "system=raw,headroom_proxy", code=1)
    raw, compressed = outcome.rows[:9], outcome.rows[9:]
    assert all(own["total_tokens"] < 0.8 * other["total_tokens"] for own, other in zip(compressed, raw, strict=True))
    assert [row["correct"] for row in compressed] == [True] * 8 + [False]
    assert compressed[-1]["error_in_system"]
    assert "headroom_retrieve" in compressed[-1]["error"]
    replayed(outcome, server, "--code", "desk.py").expect(0)


@pytest.mark.real
def test_headrooms_token_mode_keeps_a_result_compressed_and_its_tool_can_be_left_out(desk, server):
    run(*desk, "family.n=2", "system=headroom_proxy", "system.mode=token", "system.retrieval=true,false")
    bodies = [body for body, _ in server.requests[-4:]]
    assert [len(body["tools"]) for body in bodies] == [3, 3, 2, 2]
    assert bodies[1]["messages"][:4] == bodies[0]["messages"]
    assert "<<ccr:" in bodies[0]["messages"][-1]["content"]


# It runs in a network namespace that has only loopback, which starts switched off.
ISOLATED = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
from recbench.cli import main
from tests.scripted import Calls, ScriptedServer
server = ScriptedServer()
server.name, server.reply, server.delay_s = "gpt-4.1-mini", lambda last: Calls("refund", {}), 3
sys.argv[1:] = [*server.model(), *sys.argv[1:]]
sys.exit(main())
"""


@pytest.mark.real
def test_headroom_tries_to_reach_nothing_but_loopback_and_writes_nothing_at_home(desk, monkeypatch):
    """The model is slow, since ONNX Runtime's telemetry would start only after some seconds."""
    isolate = ["unshare", "--map-root-user", "--net"]
    if not (shutil.which("strace") and shutil.which("unshare")) or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("needs strace and a network namespace")
    HeadroomProxy(kind="headroom_proxy").launch()  # it cannot be installed from in there
    monkeypatch.setenv("RECBENCH_CACHE", str(cache_folder()))
    monkeypatch.setenv("HOME", str(home := Path("home").absolute()))
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY), prepend=os.pathsep)
    home.mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-o", "trace.txt", "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    study = ["family=desk", "family.n=9", "system=headroom_proxy", "system.mode=token", "tracking.enabled=false"]
    subprocess.run([*isolate, *trace, sys.executable, "-c", ISOLATED, *study], check=True)
    addresses = re.findall(r'sa_family=AF_INET6?, sin6?_port=htons\((\d+)\).*?"(.+?)"', Path("trace.txt").read_text())
    assert {host for _, host in addresses} == {"127.0.0.1"}
    assert "53" not in {port for port, _ in addresses}
    assert not [path for path in home.rglob("*") if "headroom" in path.name]
