"""The only place that calls a model. A request that was answered before, or is under way, is not sent again."""

import uuid
from collections import deque
from typing import Generic, TypeVar
from typing import Protocol as Interface

from recbench.core.errors import Stopped
from recbench.core.messages import Attempt, Reply, Request, with_checked_calls
from recbench.core.row import Call
from recbench.core.secrets import settings_mark
from recbench.core.values import sha256_text
from recbench.engine.caps import Caps
from recbench.engine.workspace import Workspace
from recbench.formats.protocol import Protocol
from recbench.formats.store import Store, Stored, call_key
from recbench.formats.study import Runtime
from recbench.models.base import Backend, Model, Wakeable, Weights, failed, split_reasoning
from recbench.tokens import count_tokens

_CUTS = "cuts"
"""The key of the records that say to how many tokens a server has cut a prompt."""


class Asker(Interface):
    @property
    def owner(self) -> str:
        """Names in the journal what the call was made for."""


A = TypeVar("A", bound=Asker)


class ModelQueue(Generic[A]):
    """The calls of one model. Each reply is in the journal before it is used."""

    def __init__(self, protocol: Protocol, label: str, model: Model, workspace: Workspace, caps: Caps | None) -> None:
        compute, pin = model.compute(), protocol.models[label]
        self.runtime = Runtime(model=label, dtype=compute.dtype, device=compute.device, engine=compute.engine)
        self.limit = workspace.in_flight or compute.in_flight
        """The most calls in flight."""
        self._label, self._model, self._pin, self._caps, self._run_id = label, model, pin, caps, workspace.run_id
        self._journal = Store(workspace.calls(pin))
        self._cache: Store | None = None
        # Without a digest, a name may mean other weights tomorrow.
        # A setting that was taken for a credential is not in the pin, and may have changed.
        self._mark = settings_mark(pin.settings)
        if workspace.cache and pin.digest and not self._mark:
            self._cache = Store(workspace.cache / self._journal.folder.name)
        cuts = [each["counted"] for each in self._journal.find(_CUTS) if each["run"] != self._run_id]
        self._earlier_cuts, self._shortest_cut = len(cuts), min(cuts, default=0)
        self._job = uuid.uuid4().hex[:8]
        self._backend: Backend | None = None
        self._unsent: deque[Request] = deque()
        self._waiting: dict[str, list[tuple[A, Request]]] = {}  # everything that one call will answer

    @property
    def pending(self) -> int:
        return len(self._waiting)

    @property
    def in_flight(self) -> int:
        return len(self._waiting) - len(self._unsent)

    def ask(self, work: A, request: Request) -> Call | None:
        """Returns the recorded call, or None if the reply has to wait for `receive`."""
        key = call_key(self.runtime.dtype, request.sha256)
        for record in self._journal.find(key):
            has_these_settings = record.get("mark", self._mark) == self._mark
            if record["reply"]["error"] is None and has_these_settings and not self._may_be_cut(record):
                reply = Reply.model_validate(record["reply"])
                if self._caps and record["run"] != self._run_id:
                    self._caps.add_recorded(self._label, request, reply)
                return self._call(request, reply, is_anothers=self._is_of_another_job(record))
        for record in self._cache.find(key) if self._cache else ():
            if _is_worth_reusing(reply := Reply.model_validate(record["reply"])):
                return self._call(request, with_checked_calls(request, reply), is_anothers=True)
        if request.sha256 not in self._waiting:
            self._unsent.append(request)
        self._waiting.setdefault(request.sha256, []).append((work, request))
        return None

    def send(self, most: int) -> None:
        for _ in range(min(most, len(self._unsent))):
            if self._caps and not self._caps.admits(self._label, self._unsent[0]):
                return
            request = self._unsent.popleft()
            self._open().submit(request.sha256, request)

    def receive(self) -> list[tuple[A, Call]]:
        """Blocks until there is at least one reply, or until `wake`."""
        records, answered = [], []
        for sha256, received in self._open().collect():
            askers, key = self._waiting.pop(sha256), call_key(self.runtime.dtype, sha256)
            first, request = askers[0]
            reply = self._with_earlier_failures(key, with_checked_calls(request, received))
            if self._caps:
                self._caps.add_call(self._label, request, reply)
            origin = {"owner": first.owner, "run": self._run_id, "job": self._job, "earlier_cuts": self._earlier_cuts}
            if reply.prompt_cut:
                nothing = failed(str(reply.error)).plain()
                records.append({"key": _CUTS, **origin, "counted": reply.usage.prompt_tokens, "reply": nothing})
            records.append({"key": key, **origin, "mark": self._mark, "reply": reply.plain()})
            answered += [(work, self._call(own, reply, is_anothers=False)) for work, own in askers]
        if records:
            self._journal.add(records)
        return answered

    def wake(self) -> None:
        """Cuts `receive` short, from any thread."""
        if isinstance(backend := self._backend, Wakeable):
            backend.wake()

    def close(self) -> None:
        """Unloads the model. Another request would load it again."""
        if self._backend:
            self._backend.close()
            self._backend = None
        self._journal.close()

    def _open(self) -> Backend:
        if self._backend is None:
            # On a cluster this is another machine, and anywhere it is a later moment.
            if self._model.weights_for(self._pin.digest).digest != self._pin.digest:
                raise Stopped(f"The weights of {self._pin.name} are not those in the protocol.", "Restore them.")
            self._backend = self._model.open(Weights(self._pin.digest, self._pin.details))
        return self._backend

    def _may_be_cut(self, record: Stored) -> bool:
        """A slight cut goes unnoticed. So once a server is found to cut, its earlier long prompts are asked again."""
        is_older = record.get("earlier_cuts", 0) < self._earlier_cuts
        return bool(is_older and record["reply"]["usage"]["prompt_tokens"] > self._shortest_cut / 2)

    def _is_of_another_job(self, record: Stored) -> bool:
        """True if another job of this run made the call. One from an earlier run counts as made by whoever asks now."""
        return bool(record["run"] == self._run_id and record["job"] != self._job)

    def _with_earlier_failures(self, key: str, reply: Reply) -> Reply:
        """Puts the tries that failed in earlier runs before the reply's own. The last run's record has them all."""
        failures = [
            Reply.model_validate(each["reply"]) for each in self._journal.find(key) if each["run"] != self._run_id
        ]
        tries = [
            (*each.attempts, Attempt(error=each.error, latency_s=each.latency_s)) for each in failures if each.error
        ]
        return reply.model_copy(update={"attempts": max(tries, key=len) + reply.attempts}) if tries else reply

    def _call(self, request: Request, reply: Reply, *, is_anothers: bool) -> Call:
        context = request.text if request.context is None else request.context
        fields = dict(reply)
        return Call(
            model=self._label,
            model_digest=self._pin.digest,
            settings_sha256=self._pin.settings_sha256,
            prompt=request.text,
            messages=None if request.is_plain else request.messages,
            tools=request.tools,
            constraints=request.constraints,
            repeat=request.repeat,
            prompt_sha256=request.sha256,
            written_by_system=request.context is None,
            context=context,
            context_sha256=sha256_text(context),
            context_tokens=count_tokens(context),
            reply=fields.pop("text"),
            **fields,
            reply_sha256=reply.sha256,
            reused=is_anothers,
        )


def _is_worth_reusing(reply: Reply) -> bool:
    """An empty reply from a server may be its failure. The first release left reasoning in a reply's text."""
    is_empty = not (reply.text.strip() or reply.tool_calls or reply.reasoning or reply.token_ids)
    return reply.error is None and not is_empty and not split_reasoning(reply.text)[0]
