"""One process of a proxy, and the server on loopback that it takes for its provider."""

import http.client
import json
import re
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import ExitStack, closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from recbench.core.errors import ItemError, OutsideFailure
from recbench.core.messages import Reply, Step, Stop
from recbench.files import MAX_LINE_BYTES
from recbench.process import scratch_folder
from recbench.systems.worker import START_TIMEOUT_S, TICK_S, Child, in_background, quiet_environment, time_left

_LOOPBACK = "127.0.0.1"
_TAG = "X-Recbench-Item"
"""The header that names an item. If a proxy passes it on, its late calls can be told from those of the next item."""
_PLACEHOLDER = re.compile(r"\{(port|upstream|scratch)\}")
_FINISH_REASONS = {Stop.END: "stop", Stop.REFUSAL: "content_filter"}


class Launch(NamedTuple):
    """A proxy's command and its own variables, with their placeholders."""

    command: Sequence[str]
    env: Mapping[str, str]


class Response(NamedTuple):
    status: int
    body: bytes
    headers: dict[str, str]
    """Their names are in lower case."""


def _refusal(status: int, message: str) -> Response:
    error = {"error": {"message": message, "type": "invalid_request_error"}}
    return Response(status, json.dumps(error).encode(), {"content-type": "application/json"})


_NO_ITEM = _refusal(400, "recbench takes a call only while the request that it belongs to is open.")


class HeldCall(NamedTuple):
    endpoint: str
    body: bytes
    tag: str | None
    response: Future[Response]


class Visit:
    """One item's stay at a proxy: the calls that the proxy makes meanwhile, and the answer that it gives."""

    def __init__(self, body: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        self.body, self.tag = json.dumps(body).encode(), secrets.token_hex(8)
        self.headers = {"Content-Type": "application/json", "Authorization": "Bearer none", _TAG: self.tag, **headers}
        self.calls: list[HeldCall] = []
        self.answer: Future[Response] = Future()
        self.is_over = threading.Event()
        self.needs_restart = False
        self._lock = threading.Lock()
        self._news: Future[None] = Future()
        self.answer.add_done_callback(self._wake)

    @property
    def unanswered(self) -> list[HeldCall]:
        return [call for call in self.calls if not call.response.done()]

    @property
    def has_tagged_calls(self) -> bool:
        return {call.tag for call in self.calls} == {self.tag}

    def take(self, call: HeldCall) -> Response:
        """Blocks until the call is answered or refused."""
        with self._lock:
            if self.answer.done() or self.is_over.is_set() or call.tag not in (None, self.tag):
                return _NO_ITEM
            self.calls.append(call)
        self._wake()
        return call.response.result()

    def next_call(self) -> Step[HeldCall | None]:
        """Returns None once the proxy has answered or failed, and every call that it made before has its reply."""
        while True:
            with self._lock:
                if self.unanswered or self.answer.done():
                    return next(iter(self.unanswered), None)
                self._news = Future()
            yield self._news

    def end(self, *, needs_restart: bool) -> None:
        with self._lock:
            self.needs_restart = needs_restart
            self.is_over.set()
        for call in self.unanswered:
            call.response.set_result(_NO_ITEM)

    def _wake(self, _answer: object = None) -> None:
        with self._lock, suppress(InvalidStateError):
            self._news.set_result(None)


class ProxyProcess:
    """It serves one item at a time, and starts again when it is next needed after a stop."""

    def __init__(self, launch: Callable[[], Launch], timeout_s: float) -> None:
        self._launch, self._timeout_s = launch, timeout_s
        self._running: ExitStack | None = None
        self._changing = threading.Lock()

    def serve(self, visit: Visit) -> None:
        """Sets the visit's answer, and takes no other item until this one is over."""
        try:
            if not self._running:
                self._start()
            self._upstream.visit = visit
            visit.answer.set_result(self._answer(visit))
        except Exception as error:
            self.stop()
            visit.answer.set_exception(error)
        while self._running and not visit.is_over.wait(TICK_S):
            pass
        if visit.needs_restart:
            self.stop()

    def stop(self) -> None:
        with self._changing:
            if running := self._running:
                self._running = None
                running.close()

    def _start(self) -> None:
        """It has seen no item yet, so a failure here is no item's result."""
        from mcp.client.stdio import get_default_environment

        command, env = self._launch()
        with self._changing:
            running = self._running = ExitStack()
            scratch = running.enter_context(scratch_folder())
            self._upstream = running.enter_context(closing(_Upstream()))
            with socket.create_server((_LOOPBACK, 0)) as unused:
                self._port = unused.getsockname()[1]
            values = {"port": self._port, "upstream": self._upstream.url, "scratch": scratch}
            filled = partial(_PLACEHOLDER.sub, lambda found: str(values[found[1]]))
            variables = get_default_environment() | quiet_environment() | {key: filled(env[key]) for key in env}
            direct = ",".join([_LOOPBACK, *(env[key] for key in env if key.lower() == "no_proxy")])
            variables |= {"NO_PROXY": direct, "no_proxy": direct}
            self._child = Child([filled(part) for part in command], variables, subprocess.DEVNULL)
            running.callback(self._child.stop)
        for _ in time_left(START_TIMEOUT_S):
            if self._child.process.poll() is not None:
                raise OutsideFailure(str(self._child.failure("exited", "its start")))
            with suppress(OSError), socket.create_connection((_LOOPBACK, self._port), TICK_S):
                return
            time.sleep(0.02)
        raise OutsideFailure(f"the proxy did not listen on {_LOOPBACK}:{{port}} within {START_TIMEOUT_S} s")

    def _answer(self, visit: Visit) -> Response:
        posted, process = Future[Response | None](), self._child.process
        if process.poll() is None:  # otherwise another program may have its port by now
            in_background(lambda: posted.set_result(self._post(visit)))
        clock, calls = time_left(self._timeout_s), 0
        while not wait([posted], TICK_S).done and process.poll() is None and not visit.needs_restart:
            if visit.unanswered or calls != len(visit.calls):
                clock, calls = time_left(self._timeout_s), len(visit.calls)
            if next(clock, None) is None:
                raise ItemError(f"the proxy gave no answer within {self._timeout_s:g} s; see system.timeout_s")
        if posted.done() and (response := posted.result()):
            return response
        raise self._child.failure("exited or sent no HTTP response", "the request")

    def _post(self, visit: Visit) -> Response | None:
        """This client heeds no HTTP_PROXY and follows no redirect."""
        with suppress(Exception), closing(http.client.HTTPConnection(_LOOPBACK, self._port)) as connection:
            connection.request("POST", "/v1/chat/completions", visit.body, visit.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return Response(response.status, response.read(MAX_LINE_BYTES), headers)
        return None


class _Upstream(ThreadingTCPServer):
    """It serves one process of a proxy, under a path that no other is told."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((_LOOPBACK, 0), _Handler)
        self.secret = secrets.token_hex(16)
        self.url = f"http://{_LOOPBACK}:{self.server_address[1]}/{self.secret}/v1"
        self.visit: Visit | None = None
        in_background(self.serve_forever, 0.05)

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """A connection breaks when its proxy dies, which the item reports."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Upstream

    def do_POST(self) -> None:
        secret, _, endpoint = self.path.partition("?")[0].removeprefix("/").partition("/")
        visit = self.server.visit
        if not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            self.close_connection = True
            response = _refusal(404, "Use the whole of {upstream}, with its path, as the base URL.")
        else:
            call = HeldCall(re.sub(r"^(v1|/)*", "/", endpoint), self._body(), self.headers[_TAG], Future())
            response = visit.take(call) if visit else _NO_ITEM
        self.send_response(response.status)
        for name, value in {**response.headers, "content-length": str(len(response.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(min(int(self.headers.get("Content-Length", 0)), MAX_LINE_BYTES))
        body = bytearray()
        while size := min(int(self.rfile.readline().partition(b";")[0], 16), MAX_LINE_BYTES - len(body)):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return bytes(body)

    def log_message(self, *_: object) -> None:
        pass


def as_completion(reply: Reply, asked: Mapping[str, Any]) -> Response:
    """Returns the reply as OpenAI would send it: whole, or as a stream of events if the call asked for that."""
    used, message = reply.usage, reply.message.as_openai()
    if reply.tool_calls and not reply.text:
        message["content"] = None
    usage = {
        "prompt_tokens": used.prompt_tokens,
        "completion_tokens": used.output_tokens,
        "total_tokens": used.prompt_tokens + used.output_tokens,
        "prompt_tokens_details": {"cached_tokens": used.cached_tokens, "cache_write_tokens": used.cache_write_tokens},
        "completion_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
    }
    about = {"id": f"chatcmpl-{reply.sha256[:24]}", "created": int(time.time()), "model": asked.get("model")}
    choice = {"index": 0, "finish_reason": _FINISH_REASONS.get(reply.stop, reply.stop.value)}
    if not asked.get("stream"):
        whole = about | {"object": "chat.completion", "choices": [choice | {"message": message}], "usage": usage}
        return Response(200, json.dumps(whole).encode(), {"content-type": "application/json"})
    for index, call in enumerate(message.get("tool_calls", ())):
        call["index"] = index
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "finish_reason": None, "delta": message}]},
        {"choices": [choice | {"delta": {}}], "usage": usage},
    ]
    events = [*(json.dumps(about | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks), "[DONE]"]
    return Response(
        200, "".join(f"data: {each}\n\n" for each in events).encode(), {"content-type": "text/event-stream"}
    )
