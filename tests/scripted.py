"""A scripted model server on loopback, for fault injection and fast engine tests. It speaks OpenAI and Ollama."""

import contextlib
import json
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from recbench.tokens import count_all

_NEUTRAL = ("What is in room 7?", "Say hello.")


def careful_reader(prompt):
    """Gives the code that stands beside the case in the question, and otherwise asks for retrieval."""
    context, _, question = prompt.rpartition("Question:")
    case = re.search(r"CASE-[\w-]+", question)
    for found in re.finditer(rf"{case[0]}(?:(?!CASE-).)*?(RCV-\d{{9}})(.{{0,30}})", context, re.S) if case else ():
        if "supersed" not in found[2]:
            return found[1]
    return "NOT_FOUND" if "NOT_FOUND" in question and "Retrieved evidence" in context else "RETRIEVE"


def prompt_tokens(body):
    tools = [json.dumps(tool) for tool in body.get("tools", ())]
    return count_all([*tools, *(str(message["content"] or "") for message in body["messages"])])


@dataclass
class Raw:
    """A response as it goes on the wire."""

    status: int
    body: str | bytes = "scripted failure"
    headers: dict = field(default_factory=dict)
    seconds_a_byte: float = 0


def completion(content, finish_reason="stop", usage=None, **message):
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": content, **message}}
    return Raw(200, json.dumps({"choices": [choice], "usage": usage}))


def error(status, message, **fields):
    return Raw(status, json.dumps({"error": {"message": message, **fields}}))


@dataclass
class Calls:
    """A reply that calls a tool. Its arguments are a mapping, or text as a model may write it."""

    name: str
    arguments: object

    def message(self, *, for_ollama):
        as_text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        function = {"name": self.name, "arguments": self.arguments if for_ollama else as_text}
        call = {"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}
        return {"role": "assistant", "content": "" if for_ollama else None, "tool_calls": [call]}


class ScriptedServer:
    def __init__(self):
        self.reply = careful_reader
        """Is given the last message's text."""
        self.agent = None
        """If set, it replies instead, and is given all the messages."""
        self.by_model = {}
        self.name = f"scripted-{uuid.uuid4().hex[:8]}"
        self.digest = "a" * 64
        self.delay_s = 0
        self.requests = []
        self.trials = []
        """The requests that show no item: the trial call and Ollama's warm-up."""
        self.trial_reply = "A desk."
        self.usage = lambda body: (prompt_tokens(body), 3)
        """Gives the counts of the prompt and of the output."""
        self.pages = {}
        """Responses to GET by path, in place of the list of models."""
        self.alive = True
        self.port = 0
        self.start()

    def start(self):
        self.alive = True
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.handle_error = lambda *_: None  # clients are killed on purpose
        self._server.server_bind()
        self._server.server_activate()
        self._server.script, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.alive = False
        self._server.shutdown()
        self._server.server_close()

    @property
    def host(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for body, _ in self.requests]

    def model(self, kind="openai"):
        return [f"model={kind}", f"model.host={self.host}", f"model.name={self.name}", "model.backoff_s=0.001"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        script = self.server.script
        names = [script.name, *script.by_model]
        details = {"quantization_level": "Q4_K_M", "parameter_size": "1B"}
        tags = [{"model": name, "digest": script.digest, "size": 7, "details": details} for name in names]
        listing = {"data": [{"id": name} for name in names], "models": tags, "version": "0.24.0"}
        self._send(script.pages.get(self.path, Raw(200, json.dumps(listing))))

    def do_POST(self):
        script = self.server.script
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/api/show":
            return self.do_GET()
        prompt = body["messages"][-1]["content"]
        headers = {**{name.title(): value for name, value in self.headers.items()}, "path": self.path}
        if body["model"] not in (script.name, *script.by_model):
            reply = Raw(404, json.dumps({"error": {"message": "no such model"}}))
        elif prompt in _NEUTRAL and "tools" not in body:
            script.trials.append((body, headers))
            reply = script.trial_reply(body) if callable(script.trial_reply) else script.trial_reply
        elif prompt in _NEUTRAL and body.get("tool_choice") == "required":
            script.trials.append((body, headers))
            reply = Calls(body["tools"][0]["function"]["name"], {})
        else:
            script.requests.append((body, headers))
            time.sleep(script.delay_s)
            by_text = script.by_model.get(body["model"], script.reply)
            reply = script.agent(body["messages"]) if script.agent else by_text(prompt)
        if not isinstance(reply, Raw):
            message, (used, written) = {"role": "assistant", "content": reply}, script.usage(body)
            if isinstance(reply, Calls):
                message = reply.message(for_ollama=self.path == "/api/chat")
            answer = {"message": message, "done": True, "done_reason": "stop", "prompt_eval_count": used}
            answer |= {"choices": [{"message": message, "finish_reason": "stop"}], "eval_count": written}
            reply = Raw(200, json.dumps(answer | {"usage": {"prompt_tokens": used, "completion_tokens": written}}))
        return self._send(reply)

    def _send(self, response):
        if not self.server.script.alive:
            self.close_connection = True
            return
        data = response.body.encode() if isinstance(response.body, str) else response.body
        with contextlib.suppress(OSError):
            self.send_response(response.status)
            for name, value in {"Content-Length": len(data), **response.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            step = 1 if response.seconds_a_byte else max(len(data), 1)
            for start in range(0, len(data), step):
                self.wfile.write(data[start : start + step])
                time.sleep(response.seconds_a_byte)

    def log_message(self, *_):
        pass
