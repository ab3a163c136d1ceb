"""Reads an export once, keeps its calls on disk, and gives them back as conversations."""

import math
import pickle
import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from recbench.core.errors import UsageError
from recbench.core.history import history_error
from recbench.core.item import Conversation, RecordedTurn
from recbench.core.messages import Message, Tool
from recbench.data.traces.bodies import RecordedCall
from recbench.data.traces.dialects import BAD_HISTORY
from recbench.data.traces.envelopes import read_calls
from recbench.data.traces.joining import Mark, Prefix, Stub, conversations_in, digest, prefixes_of
from recbench.data.traces.schemas import CalledTools
from recbench.formats.protocol import Volume
from recbench.process import undo_later

_MISSING_CALL = "a missing earlier call"


@dataclass(slots=True)
class Dialogue:
    """One recorded conversation. Its turns are on disk."""

    place: int
    """Its position among the export's conversations."""
    origin: str
    group: str
    phase_hash: str
    """The hash that decides the phase of its group."""
    turns: int
    actions: int
    """The number of its turns that call a tool."""
    lost: Volume
    """The turns that cannot be replayed."""
    fingerprint: str | None = None
    """The hash of a tool call with a random id that no other conversation has. No export's own ids change it."""


class _Kept(NamedTuple):
    """A call whose messages and tools are on the shelf."""

    call: RecordedCall
    messages: tuple[tuple[bytes, Mark], ...]
    tools: bytes | None

    @property
    def instructions(self) -> tuple[tuple[bytes, Mark], ...]:
        """Those that it opens with."""
        return tuple(takewhile(lambda each: not each[1].role, self.messages))

    @property
    def worth(self) -> tuple[int, ...]:
        """Of several copies of a call, the one that recorded the most is kept."""
        return bool(self.messages), bool(self.tools), bool(self.call.usage), self.call.lost_turns

    def prefixes(self) -> list[Prefix]:
        return prefixes_of(mark for _, mark in self.messages)


class _Turn(NamedTuple):
    stub: Stub
    end: Prefix
    """The call's messages up to this turn's reply."""
    opening: bytes
    """For a turn that calls a tool, the exact hash of its messages up to the first that does."""
    reply: bytes
    """Its name on the shelf."""
    system_prompt: bytes
    model: str | None
    place_without_schemas: str | None


class _Shelf:
    """Keeps values in a temporary database. SQLite unlinks its file at once, so not even a killed run leaves it."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE shelf (name PRIMARY KEY, value)")
        weakref.finalize(self, self._database.close)

    def __contains__(self, name: object) -> bool:
        return bool(self._database.execute("SELECT 1 FROM shelf WHERE name = ?", (name,)).fetchone())

    def __setitem__(self, name: object, value: object) -> None:
        try:
            self._database.execute("REPLACE INTO shelf VALUES (?, ?)", (name, pickle.dumps(value)))
        except sqlite3.OperationalError as error:
            cause = f"The export's calls cannot be kept in a temporary file: {error}."
            raise UsageError(cause, "Set TMPDIR to a folder with more room.") from None

    def __getitem__(self, name: object) -> Any:
        return pickle.loads(self._database.execute("SELECT value FROM shelf WHERE name = ?", (name,)).fetchone()[0])


class Export:
    """The conversations of an export, and counts of how it was read."""

    def __init__(self, calls: Iterable[RecordedCall]) -> None:
        self._shelf = _Shelf()
        self.called = CalledTools()
        self.calls = self.transcripts = self.repeated_turns = self.turns_without_schemas = self.ungrouped = 0
        self.without_schemas: dict[str, str] = {}
        """Each tool that a turn without schemas calls, and the first place where one does."""
        self.lost: Counter[str] = Counter()
        self.first_lost: dict[str, str] = {}
        self.system_prompts: set[bytes] = set()
        self.models: Counter[str] = Counter()
        stubs = self._read(calls)
        found = conversations_in(stubs, lambda stub: self._kept(stub.number).prefixes())
        self.dialogues = self._dialogues(found)

    def turns(self, dialogue: Dialogue, tools: tuple[Tool, ...]) -> Iterator[RecordedTurn]:
        """Yields a conversation's turns in order. Those whose schemas were not recorded get `tools`."""
        load, kept = cache(self._shelf.__getitem__), lru_cache(maxsize=1)(self._kept)
        for number, length, _ in self._shelf[f"turns {dialogue.place}"]:
            call, messages, own_tools = kept(number)
            *sent, reply = (load(name) for name, _ in messages[:length])
            request = Conversation(
                tuple(sent), load(own_tools) if own_tools else tools, call.constraints, dialogue.origin
            )
            yield RecordedTurn(request, reply, None if call.is_transcript else call.usage, call.time)

    def replies(self, dialogue: Dialogue) -> Iterator[Message]:
        return (self._shelf[name] for _, _, name in self._shelf[f"turns {dialogue.place}"])

    def _kept(self, number: int) -> _Kept:
        kept: _Kept = self._shelf[number]
        return kept

    def _read(self, calls: Iterable[RecordedCall]) -> list[Stub]:
        stubs, previous = [], {}
        replies: dict[str, set[bytes]] = {}
        for number, call in enumerate(calls):
            tools = None if call.tools is None else digest([each.model_dump_json() for each in call.tools])
            if tools and tools not in self._shelf:
                self._shelf[tools] = call.tools
            kept = _Kept(replace(call, messages=(), tools=None), tuple(map(self._keep, call.messages)), tools)
            self._shelf[number] = kept
            stubs.append(_stub(number, kept))
            if call.response_id and kept.messages:
                replies.setdefault(call.response_id, set()).add(kept.messages[-1][1].meaning)
            if call.previous_response_id:
                previous[number] = call.previous_response_id
            self.calls += not call.is_transcript
            self.transcripts += call.is_transcript
        for stub in stubs:
            stub.is_response_shared = len(replies.get(stub.response or "", ())) > 1
        self._complete(stubs, previous)
        return stubs

    def _keep(self, message: Message) -> tuple[bytes, Mark]:
        name = digest(message.model_dump_json())
        if name not in self._shelf:
            self._shelf[name] = message
            for call in message.tool_calls:
                self.called.add(call)
        return name, Mark.of(message)

    def _complete(self, stubs: list[Stub], previous: dict[int, str]) -> None:
        """Puts the history into each call that only names an earlier response, the earliest call first."""
        best_last = sorted(stubs, key=lambda stub: stub.worth)
        named = {stub.response: stub.number for stub in best_last if not stub.is_response_shared}
        for start in list(previous):
            line: dict[int, int | None] = {}
            step: int | None = start
            while step in previous:
                line[step] = named.get(previous.pop(step))
                step = line[step]
            for number, earlier in reversed(list(line.items())):
                is_known = earlier is not None and earlier not in line  # those of a circle never are
                self._shelf[number] = kept = self._with_history(self._kept(number), earlier if is_known else None)
                stubs[number].take(kept.prefixes(), kept.worth)
                stubs[number].earlier = None if earlier is None else stubs[earlier]
                del line[number]

    def _with_history(self, kept: _Kept, earlier: int | None) -> _Kept:
        if not kept.messages:
            return kept
        before = None if earlier is None else self._kept(earlier)
        problem = before.call.problem if before else _MISSING_CALL
        if before and not problem:
            own = kept.instructions
            messages = (*own, *before.messages[len(before.instructions) :], *kept.messages[len(own) :])
            if not history_error([self._shelf[name] for name, _ in messages[:-1]]):
                return kept._replace(messages=messages)
        return _Kept(replace(kept.call, problem=problem or BAD_HISTORY, lost_turns=1), (), None)

    def _dialogues(self, found: Sequence[Sequence[Stub]]) -> list[Dialogue]:
        """Names the conversations and their groups, by what stays the same when the export grows."""
        dialogues, starts, signs = [], [], []
        for place, stubs in enumerate(found):
            turns, lost = self._count_turns(stubs)
            actions = [turn for turn in turns if turn.opening]
            start = actions[0].stub if actions else stubs[0]
            if name := start.root.conversation:
                phase_hash = digest("conversation", name).hex()
            elif turns:  # many conversations have the same first turn, such as a greeting
                phase_hash = (actions[0].opening if actions else turns[:2][-1].end.exact).hex()
            else:
                phase_hash = digest(start.exact, place).hex()
            dialogues.append(Dialogue(place, "", "", phase_hash, len(turns), len(actions), lost))
            starts.append(start)
            signs.append(tuple(dict.fromkeys(turn.end.last.sign for turn in actions if turn.end.last.has_random_id)))
            self._shelf[f"turns {place}"] = [(turn.stub.number, turn.end.length, turn.reply) for turn in turns]
        holders = Counter(sign for own in signs for sign in own)
        for dialogue, own in zip(dialogues, signs, strict=True):
            dialogue.fingerprint = next((sign.hex() for sign in own if holders[sign] == 1), None)
        times: Counter[str] = Counter()
        for dialogue in sorted(dialogues, key=lambda dialogue: starts[dialogue.place].order):
            times[dialogue.phase_hash] += 1
            name, number = dialogue.phase_hash[:16], times[dialogue.phase_hash]
            dialogue.origin = dialogue.group = name if number == 1 else f"{name}-{number}"
        groups = _widest_groups([stub for stubs in found for stub in stubs if stub.group])
        for dialogue, start in zip(dialogues, starts, strict=True):
            if group := groups.get(start.root):
                dialogue.phase_hash = digest("group", group).hex()
                dialogue.group = dialogue.phase_hash[:16]
            elif dialogue.turns:
                self.ungrouped += 1
        return dialogues

    def _count_turns(self, stubs: Iterable[Stub]) -> tuple[list[_Turn], Volume]:
        """Adds a conversation to the export's counts, and returns its distinct turns and those that are lost."""
        turns: dict[tuple[bytes, bytes], _Turn] = {}
        first_instructions: dict[bytes, bytes] = {}
        lost = Volume()
        for stub in stubs:
            kept = self._kept(stub.number)
            own = list(_turns_in(stub, kept))
            if stub.is_copy:
                self.repeated_turns += len(own) + kept.call.lost_turns
                continue
            lost += self._note_loss(kept.call)
            for turn in own:
                # A later snapshot of a transcript has the same turns, perhaps under another system prompt.
                first = first_instructions.setdefault(turn.end.history, turn.end.instructions)
                key = turn.end.history, first if stub.is_transcript else turn.end.instructions
                self.repeated_turns += key in turns
                if key not in turns or stub.worth > turns[key].stub.worth:
                    turns[key] = turn
        self._note_turns(list(turns.values()))
        return list(turns.values()), lost

    def _note_loss(self, call: RecordedCall) -> Volume:
        if not (call.problem and call.lost_turns):
            return Volume()
        self.lost[call.problem] += call.lost_turns
        self.first_lost.setdefault(call.problem, call.place)
        if call.is_transcript or not call.usage:
            return Volume(turns=call.lost_turns, unmeasured_turns=call.lost_turns)
        return Volume(turns=1, prompt_tokens=call.usage.prompt_tokens, output_tokens=call.usage.output_tokens)

    def _note_turns(self, turns: Sequence[_Turn]) -> None:
        self.system_prompts.update(turn.system_prompt for turn in turns if turn.system_prompt)
        self.models.update(turn.model for turn in turns if turn.model)
        for turn in turns:
            if place := turn.place_without_schemas:
                self.turns_without_schemas += 1
                for call in self._shelf[turn.reply].tool_calls if turn.opening else ():
                    self.without_schemas.setdefault(call.name, place)


def _turns_in(stub: Stub, kept: _Kept) -> Iterator[_Turn]:
    opening = b""
    system_prompt = digest([mark.meaning for _, mark in kept.instructions]) if kept.instructions else b""
    for end in kept.prefixes():
        opening = opening or (end.exact if end.last.call_ids else b"")
        is_a_reply = end.last.role == "assistant" and (stub.is_transcript or end.length == len(kept.messages))
        if is_a_reply and end.length > 1:
            reply, place = kept.messages[end.length - 1][0], None if kept.tools else kept.call.place
            yield _Turn(stub, end, opening if end.last.call_ids else b"", reply, system_prompt, kept.call.model, place)


def _stub(number: int, kept: _Kept) -> Stub:
    call = kept.call
    stub = Stub(
        number,
        call.time.timestamp() if call.time else math.inf,
        call.file,
        call.is_transcript,
        call.response_id,
        call.span_id,
        call.parent_span_id,
        call.trace_id,
        call.conversation_id,
        call.group,
    )
    stub.take(kept.prefixes(), kept.worth)
    return stub


def _widest_groups(stubs: list[Stub]) -> dict[Stub, str | None]:
    """Joins the groups that a conversation spans. Returns the earliest group value under each root."""
    stubs.sort(key=lambda stub: stub.order)
    first: dict[str | None, Stub] = {}
    for stub in stubs:
        stub.merge(first.setdefault(stub.group, stub))
    return {stub.root: stub.group for stub in reversed(stubs)}


@cache
def read_export(path: Path, group: str | None, encoding: str | None) -> Export:
    """A command reads its export once, so it sees the same calls throughout, even if the file still grows."""
    undo_later(read_export.cache_clear)
    return Export(read_calls(path, group, encoding))
