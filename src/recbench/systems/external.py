"""A compressor in another process. It has an environment that it runs in, and a transport by which it retrieves."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, ValidationError

from recbench.core.errors import ItemError, OutsideFailure, UsageError
from recbench.core.history import history_error
from recbench.core.item import Conversation, Input
from recbench.core.messages import Message, Step, Tool
from recbench.core.record import first_problem
from recbench.core.settings import Local
from recbench.core.values import sha256_json, well_formed
from recbench.formats.protocol import Behaviour, SystemPin
from recbench.systems.base import Trace
from recbench.systems.compressor import Compressed, Compressor
from recbench.systems.exchange import Exchange
from recbench.systems.steps import Made, Recorded, Result, copy_files
from recbench.systems.transports import DirectTransport, McpTransport, Query, Transport
from recbench.systems.worker import MAX_WORKERS, ReportedFailure, Worker, WorkerEnvironment
from recbench.tokens import count_tokens


class External(Compressor):
    timeout_s: PositiveFloat = 60.0
    """How long its code may run at a stretch. Waiting for a model does not count."""
    workers: Local[int | None] = Field(default=None, ge=1, le=MAX_WORKERS)
    """How many of its processes may run at once. Unset, one, unless its own code allows more."""

    @property
    @abstractmethod
    def environment(self) -> WorkerEnvironment: ...

    @cached_property
    def link(self) -> Transport:
        """Its transport. The name `transport` is taken by a config key."""
        return DirectTransport()

    @abstractmethod
    def worker_options(self) -> dict[str, Any]: ...

    def may_have_forgotten(self, worker: Worker, input_sha256: str, files: Path) -> bool:
        """True if `retrieve` may rest on what `compress` left in the memory of another process."""
        return False

    def processes(self) -> int:
        return self.environment.processes(self.kind, self.workers)

    def offered_tools(self) -> tuple[Tool, ...]:
        return self.link.tools(self.environment)

    def behaviour(self, *, retrieves: bool, **declared: object) -> Behaviour:
        if self.processes() > 1 and declared.get("writes_requests"):
            raise UsageError(
                "A compressor that takes llm has one process, in which other items go on while it waits for the model.",
                "Leave out system.workers and RECBENCH_WORKERS. run.in_flight bounds its calls.",
            )
        return super().behaviour(retrieves=retrieves, over_mcp=isinstance(self.link, McpTransport), **declared)

    def work_identity(self, pin: SystemPin) -> object:
        """Returns everything that decides a compression. Paths count, since equal files may import different code."""
        if pin.behaviour.writes_requests:  # each row has to hold the calls of its own compression
            return None
        settings = {key: value for key, value in pin.settings.items() if key not in ("trigger", "rounds")}
        paths = {key: value for key, value in self.local_fields().items() if key != "workers"}
        return [pin.name, settings, paths, pin.version, pin.code_sha256, self.unpinned_settings()]

    def compress(self, text: str, question: str | None, trace: Trace) -> Step[Compressed]:
        budget, work = trace.budget, self.work_identity(trace.setup.pin)
        ratio = budget.ratio or min(1.0, budget.active_tokens / max(count_tokens(text), 1))
        message = {"op": "compress", "text": text, "question": question, "budget": budget.active_tokens, "ratio": ratio}
        loaded, input_sha256 = self.environment.loaded(), sha256_json(message)
        has_a_function = bool(loaded.hello.get("retrieves")) and not self.lacks_retrieval(dict(self))
        retrieves = has_a_function or trace.setup.pin.behaviour.over_mcp

        def make(files: Path) -> Step[Made]:
            exchange = self._exchange(trace)
            reply = yield from exchange.ask(self._with_options(message, files))
            exchange.worker.has_compressed[input_sha256] = exchange.process_number
            return Made(self._compressed(reply, trace), exchange.answered, exchange.has_first_imports)

        if work is None:
            compression = yield from trace.steps.own("compress", trace, make, keeps_files=retrieves)
        else:
            # A study knows it by its label and not by its paths, so that a moved project resumes.
            in_the_study = [trace.steps.label, self.unpinned_sha256]
            in_the_cache = [work, [loaded.files, loaded.hello.get("imports")], retrieves]
            key, cache_key = (
                sha256_json([sha256_json(each), input_sha256])[:32] for each in (in_the_study, in_the_cache)
            )
            is_pinned = self.environment.is_pinned() and not self.unpinned_settings()
            compression = yield from trace.steps.shared(
                key, cache_key if is_pinned else None, trace, make, keeps_files=retrieves
            )
        if not retrieves:
            return Compressed(compression.result["active"], stored_sha256=compression.result["stored_sha256"])
        numbers = count(1)

        def retrieve(query: Query) -> Step[Result]:
            # With tools, an item may retrieve several times.
            step = f"retrieve-{next(numbers)}-{sha256_json(query.key)[:12]}" if self.trigger == "tool" else "retrieve"
            run = partial(self._retrieve, query, compression, message, trace)
            return (yield from trace.steps.own(f"{step}-{compression.name}", trace, run)).result

        return self.link.with_retrieval(compression.result, retrieve)

    @property
    def rewrites(self) -> bool:
        """True if its code takes a conversation's whole list of messages."""
        return bool(self.environment.loaded().hello.get("rewrites"))

    def call_limit(self, input: Input) -> int:
        is_whole = isinstance(input, Conversation) and self.rewrites
        return self.most_own_calls() if is_whole else super().call_limit(input)

    def rewrite(self, messages: Sequence[Message], trace: Trace) -> Step[Sequence[Message]]:
        """A rewritten list is not recorded as a step, since those would grow with the square of the turns."""
        if not self.rewrites:
            return (yield from super().rewrite(messages, trace))
        results, budget = [count_tokens(each.text) for each in messages if each.role == "tool"], trace.budget
        ratio = budget.ratio or min(1.0, budget.active_tokens * max(len(results), 1) / max(sum(results), 1))
        message = {"op": "rewrite", "messages": [each.as_openai() for each in messages], "ratio": ratio}
        reply = yield from self._exchange(trace).ask(message | {"options": self.worker_options()})
        return _as_history(reply.get("messages"))

    def _exchange(self, trace: Trace) -> Exchange:
        return Exchange(self.environment, self.processes(), self.timeout_s + self.link.extra_time_s, trace)

    def _with_options(self, message: Result, files: Path) -> Result:
        return {**message, "store": str(files), "options": self.worker_options() | self.link.options()}

    def _compressed(self, reply: Result, trace: Trace) -> Result:
        active = reply.get("text")
        if not isinstance(active, str):
            keys = sorted(reply.keys() - {"id"})
            returned = type(active).__name__ if "text" in keys else f"an object with the keys {keys}"
            raise ItemError(f"the compressor returned {returned} instead of text")
        stored = str(reply.get("stored_sha256")) if trace.setup.pin.behaviour.stores_source else None
        return {"active": self.link.without_credentials(well_formed(active)), "stored_sha256": stored}

    def _retrieve(self, query: Query, compression: Recorded, message: Result, trace: Trace, files: Path) -> Step[Made]:
        """A shared compression's files are copied first, so that no item's retrieval depends on another's."""
        if not compression.files.exists():
            compression.discard()
            raise OutsideFailure("the store of the recorded compression is gone")
        exchange, usage = self._exchange(trace), trace.reported_usage
        asked = {**query.message, "budget": trace.budget.evidence_tokens}
        if trace.setup.pin.behaviour.writes_requests:  # no other item shares such a compression
            reply = yield from exchange.ask(self._with_options(asked, compression.files))
            return Made(query.read_reply(reply), exchange.answered)
        copy_files(compression.files, files)
        asked = self._with_options(asked, files)

        def retrieve(worker: Worker) -> Result:
            if not self.may_have_forgotten(worker, sha256_json(message), files):
                return query.read_reply(exchange.ask_now(asked))
            with suppress(ReportedFailure):
                if (found := query.read_reply(exchange.ask_now(asked)))["excerpts"]:
                    return found
            # It failed or found nothing, perhaps because another process compressed. So this one compresses too.
            again = self._compressed(exchange.ask_now(self._with_options(message, files)), trace)
            trace.reported_usage = usage  # a row costs the same, whichever process serves it
            found = query.read_reply(exchange.ask_now(asked))
            if found["excerpts"] and again["active"] != compression.result["active"]:
                worker.stop()  # it now remembers a compression that no row has
                raise OutsideFailure("retrieve needs what compress kept in another process's memory; keep it in store")
            worker.has_compressed[sha256_json(message)] = worker.process_number
            return found

        # It is urgent because its item is half done, and a model may still have that prompt in memory.
        return Made((yield from exchange.in_the_background(retrieve, is_urgent=True)))


def _as_history(returned: object) -> list[Message]:
    if not isinstance(returned, list):
        raise ItemError(f"rewrite returned {type(returned).__name__} instead of a list of messages")
    messages = []
    for number, each in enumerate(returned, 1):
        try:
            messages.append(Message.from_openai(each))
        except ValidationError as error:
            key, cause = first_problem(error)
            raise ItemError(f"message {number} of the rewritten history has a bad {key}: {cause}") from None
        except (LookupError, TypeError, AttributeError):
            raise ItemError(f"message {number} of the rewritten history is not in OpenAI's form") from None
    if problem := history_error(messages):
        raise ItemError(f"no provider would accept the rewritten history: {problem}")
    return messages
