"""Decides from hashes alone which recorded calls are copies, and which are one conversation.

Splitting a conversation would count its evidence twice. So where there is real doubt, calls are joined.

`conversations_in` lists the steps. Ids join calls first. A call is then joined to the one that ended with a part of
its history. Indexes hold the `hash` of a key where that saves memory, since every call of the export is in them.
"""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from recbench.core.messages import Message
from recbench.data.base import meaning_of

_SHORTEST_RANDOM_ID = 16
_SHORTEST_TELLING_TEXT = 100


def digest(*values: object) -> bytes:
    return hashlib.sha256(ascii(values).encode()).digest()[:16]


def _looks_random(name: str) -> bool:
    """Mocks and some servers number their replies and tool calls, so a short id may recur by chance."""
    return len(name) >= _SHORTEST_RANDOM_ID and len(set(name)) >= _SHORTEST_RANDOM_ID // 2


class Mark(NamedTuple):
    """All that joining needs to know of a message."""

    role: str
    """It is empty for an instruction."""
    meaning: bytes
    """The hash of its role, its text and its tool calls by value."""
    call_ids: tuple[str, ...]
    sign: bytes
    """A hash by which a reply can be known in any history. It is empty if the reply could well be written twice."""

    @property
    def has_random_id(self) -> bool:
        return any(map(_looks_random, self.call_ids))

    @classmethod
    def of(cls, message: Message) -> "Mark":
        role, text = "" if message.is_instruction else message.role, message.text.strip()
        calls, ids = sorted(map(meaning_of, message.tool_calls)), tuple(sorted(each.id for each in message.tool_calls))
        meaning = digest(role, text, calls)
        if any(map(_looks_random, ids)):
            return cls(role, meaning, ids, digest(ids, calls))
        return cls(role, meaning, ids, meaning if role == "assistant" and len(text) >= _SHORTEST_TELLING_TEXT else b"")


class Prefix(NamedTuple):
    """The first messages of a call."""

    length: int
    last: Mark
    history: bytes
    """The hash of their meaning, without the instructions."""
    exact: bytes
    """The same with the ids of their tool calls."""
    instructions: bytes


_NOTHING = Prefix(0, Mark("", b"", (), b""), b"", b"", b"")


def prefixes_of(marks: Iterable[Mark]) -> list[Prefix]:
    """Returns one for each message that is no instruction."""
    found, history, exact, instructions = [], b"", b"", b""
    for length, mark in enumerate(marks, 1):
        if mark.role:
            history = hashlib.sha256(history + mark.meaning).digest()[:16]
            exact = hashlib.sha256(exact + mark.meaning + ascii(mark.call_ids).encode()).digest()[:16]
            found.append(Prefix(length, mark, history, exact, instructions))
        else:
            instructions = digest(instructions, mark.meaning)
    return found


@dataclass(slots=True, eq=False)
class Stub:
    """Stands for a call in memory. One that cannot be replayed has empty hashes."""

    number: int
    """Its position in the export."""
    time: float
    """It is infinite if none was recorded."""
    file: int
    is_transcript: bool
    response: str | None
    span: str | None
    parent_span: str | None
    trace: str | None
    conversation: str | None
    group: str | None
    is_response_shared: bool = False
    """True if other replies have the same id, which then proves nothing."""
    worth: tuple[int, ...] = ()
    """Of several copies, the one with the most is kept."""
    history: bytes = b""
    exact: bytes = b""
    instructions: bytes = b""
    sign: bytes = b""
    """That of its reply, unless the reply repeats an earlier message."""
    has_random_id: bool = False

    earlier: "Stub | None" = None
    """The call that it continues."""
    is_copy: bool = False
    _joined_to: "Stub | None" = field(default=None, repr=False)

    def take(self, prefixes: Sequence[Prefix], worth: tuple[int, ...]) -> None:
        *before, end = prefixes or [_NOTHING]
        self.worth = worth
        self.history, self.exact, self.instructions = end.history, end.exact, end.instructions
        self.sign = b"" if any(each.last.sign == end.last.sign for each in before) else end.last.sign
        self.has_random_id = any(each.last.has_random_id for each in prefixes)

    @property
    def order(self) -> tuple[float, int]:
        return self.time, self.number

    @property
    def may_be_a_copy(self) -> bool:
        """True if an id suggests that an equal call is this one again. Without one, equal calls in a file all count."""
        return bool(self.response) or self.has_random_id

    @property
    def root(self) -> "Stub":
        """The call that stands for all those which this one is joined to. It has their conversation id."""
        stub = self
        while parent := stub._joined_to:
            stub._joined_to, stub = parent._joined_to or parent, parent
        return stub

    def join(self, other: "Stub") -> bool:
        """Returns False, and does nothing, if the two are in conversations with different ids."""
        ours, theirs = self.root, other.root
        if ours.conversation and theirs.conversation and ours.conversation != theirs.conversation:
            return False
        if ours.conversation:
            ours, theirs = theirs, ours
        ours.merge(theirs)
        return True

    def merge(self, other: "Stub") -> None:
        """Joins the two whatever their ids, under the root of `other`."""
        if (root := self.root) is not other.root:
            root._joined_to = other.root


_Prefixes = Callable[[Stub], Sequence[Prefix]]
"""This reads a call's prefixes from the disk."""


def conversations_in(stubs: Sequence[Stub], prefixes: _Prefixes) -> list[list[Stub]]:
    """Returns the calls of each conversation, copies too, in the order in which they were made."""
    in_order = sorted(stubs, key=lambda stub: stub.order)
    _forget_ids_of_calls(in_order, prefixes)
    _join_by_ids(in_order)
    _mark_copies(in_order)
    replayable = [stub for stub in in_order if stub.history and not stub.is_copy]
    _join_by_history(replayable, prefixes)
    _join_loose_ends(replayable)
    found: dict[Stub, dict[Stub, None]] = {stub.root: {} for stub in stubs}
    for stub in in_order:
        _list_after_its_earlier_calls(stub, found[stub.root])
    return [list(calls) for calls in found.values()]


def _list_after_its_earlier_calls(stub: Stub, listed: dict[Stub, None]) -> None:
    """A call follows those that it continues, whatever their recorded times are."""
    backwards: dict[Stub, None] = {}
    step: Stub | None = stub
    while step and step.root is stub.root and step not in listed and step not in backwards:
        backwards[step], step = None, step.earlier
    listed.update(dict.fromkeys(reversed(backwards)))


def _forget_ids_of_calls(stubs: Sequence[Stub], prefixes: _Prefixes) -> None:
    """Some writers put a new id on each call, in the place of a conversation's. It would make each call a group.

    Such ids are each on one call alone, and most of those calls that have a history directly continue another.
    """
    named: defaultdict[str | None, set[bytes]] = defaultdict(set)
    for stub in stubs:
        named[stub.conversation].add(stub.exact)
    alone = [stub for stub in stubs if stub.conversation and len(named[stub.conversation] - {b""}) <= 1]
    ends = {end for stub in stubs for end in (stub.exact, stub.sign) if end}
    votes = 0
    for stub in alone:
        if replies := [prefix for prefix in prefixes(stub)[:-1] if prefix.last.role == "assistant"]:
            votes += 1 if replies[-1].exact in ends or replies[-1].last.sign in ends else -1
    if votes > 0:
        for stub in alone:
            stub.conversation = None


def _join_by_ids(stubs: Sequence[Stub]) -> None:
    """Joins the calls of one conversation id, then those of one trace, and then each to the response that it names."""
    for name in ("conversation", "trace"):
        first: dict[str, Stub] = {}
        for stub in stubs:
            if value := getattr(stub, name):
                stub.join(first.setdefault(value, stub))
    for stub in stubs:
        if stub.earlier:
            stub.join(stub.earlier)


def _mark_copies(stubs: Iterable[Stub]) -> None:
    """A copy has the same messages as its original, or none. The two share an identity, or one is inside the other."""
    seen: dict[int, Stub] = {}
    for stub in sorted(stubs, key=lambda stub: stub.worth, reverse=True):
        keys = list(_identities(stub))
        its_children, its_parent = ("child of", stub.trace, stub.span), ("span", stub.trace, stub.parent_span)
        originals = (seen.get(hash((key, stub.history))) for key in (*keys, its_children, its_parent))
        stub.is_copy = any(original and stub.join(original) for original in originals)
        if stub.parent_span:
            keys.append(("child of", stub.trace, stub.parent_span))
        for key in keys:
            for history in (stub.history, b""):
                seen.setdefault(hash((key, history)), stub)


def _identities(stub: Stub) -> Iterator[Hashable]:
    """Two calls with equal messages are one call if they share any of these."""
    if stub.response and not stub.is_response_shared:
        yield "response", stub.response, _looks_random(stub.response) or stub.time
    if stub.history:
        yield "conversation", stub.root.number, stub.instructions
    if stub.span:
        yield "span", stub.trace, stub.span


class _Sequel(NamedTuple):
    """A call whose history holds all the messages of some earlier calls, one of which it continues."""

    stub: Stub
    exact: bytes
    """The exact hash of the part that it shares with them."""
    request: bytes
    """The exact hash of all that it sent."""


def _join_by_history(stubs: Sequence[Stub], prefixes: _Prefixes) -> None:
    """Finds the latest message in each call's history that another call ended with.

    A reply's sign finds that call even where a sliding window or a summary has changed what came before the reply.
    """
    by_exact = {stub.exact: stub for stub in stubs}
    by_history: dict[bytes, list[Stub]] = defaultdict(list)
    by_sign: dict[bytes, Stub | None] = {}
    for stub in stubs:
        by_history[stub.history].append(stub)
        if stub.sign and (first := by_sign.setdefault(stub.sign, stub)) and first.exact != stub.exact:
            by_sign[stub.sign] = None  # different calls gave this reply, so it names none of them
    sequels: dict[bytes, list[_Sequel]] = defaultdict(list)
    for stub in stubs:
        sent = prefixes(stub)[:-1]
        signs = {} if stub.is_transcript else by_sign
        # Some frameworks rewrite the ids of tool calls. Where one was kept, it outweighs a history that only is alike.
        keeps_ids = any(prefix.last.call_ids and signs.get(prefix.last.sign) for prefix in sent)
        for prefix in reversed(sent):
            known = by_exact.get(prefix.exact) or signs.get(prefix.last.sign)
            if known or (prefix.history in by_history and not keeps_ids):
                shared = known or prefix
                sequels[shared.history].append(_Sequel(stub, shared.exact, sent[-1].exact))
                break
    for history, later in sequels.items():
        _pair(by_history[history], later)


class _Claim(NamedTuple):
    """A sequel's claim on one of the earlier calls that share `likeness` with it."""

    rank: tuple[int, ...]
    stub: Stub
    likeness: Hashable
    sibling_keys: tuple[Hashable, Hashable]
    """It shares the first with what may be a copy of it, and the second with another reply to the same request."""


def _pair(equals: Sequence[Stub], sequels: Iterable[_Sequel]) -> None:
    """Gives each sequel one of the equal calls: of those most like it, a free one, or else one that it branches from.

    So a greeting that opened a hundred conversations does not make them one.
    """
    alike: dict[Hashable, list[Stub]] = defaultdict(list)
    for stub in equals:
        likenesses = _likenesses(stub, stub.exact, is_named=False)
        if not stub.root.conversation:  # only a call without an id may be continued from another conversation's
            likenesses += _likenesses(stub, stub.exact, is_named=True)
        for likeness in likenesses:
            alike[likeness].append(stub)
    queues = {likeness: deque(stubs) for likeness, stubs in alike.items()}
    taken: set[Stub] = set()
    given: dict[Hashable, Stub] = {}
    for number, (_, stub, likeness, sibling_keys) in enumerate(_ranked_claims(sequels, alike)):
        candidates, free = alike[likeness], queues[likeness]
        while free and free[0] in taken:
            free.popleft()
        of_a_sibling = next(filter(None, map(given.get, sibling_keys)), None)
        earlier = free[0] if free else of_a_sibling or candidates[number % len(candidates)]
        # A transcript holds its own opening. It continues a snapshot of itself, and not another's short exchange.
        if (free or earlier.has_random_id or not stub.is_transcript) and stub.join(earlier):
            stub.earlier = earlier
            taken.add(earlier)
            given |= dict.fromkeys(sibling_keys, earlier)


def _ranked_claims(sequels: Iterable[_Sequel], offered: Container[Hashable]) -> list[_Claim]:
    """The most telling likeness chooses first. Among equal ones, what may be a copy or a regenerated turn goes last."""
    claims = []
    siblings: Counter[Hashable] = Counter()
    for stub, exact, request in sequels:
        likenesses = _likenesses(stub, exact, is_named=bool(stub.root.conversation))
        if stub.is_transcript:  # its snapshot is in its conversation, or has the same tool-call ids and group
            likenesses = likenesses[:2]
        if likeness := next((each for each in likenesses if each in offered), None):
            as_a_copy = likeness, stub.exact if stub.may_be_a_copy else stub, stub.response
            as_a_retry = likeness, request
            rank = likenesses.index(likeness), siblings[as_a_copy], siblings[as_a_retry]
            claims.append(_Claim(rank, stub, likeness, (as_a_copy, as_a_retry)))
            siblings.update([as_a_copy, as_a_retry])
    return sorted(claims, key=lambda claim: claim.rank)


def _likenesses(stub: Stub, exact: bytes, *, is_named: bool) -> list[Hashable]:
    """Returns what a call may have in common with the one that it continues, the most telling first.

    `is_named` is true if the later of the two has a conversation id.
    """
    shared = [(exact, stub.group), (exact,), (stub.group,), ()]
    return [(stub.root,), *((is_named, *each) for each in shared)]


def _join_loose_ends(stubs: Sequence[Stub]) -> None:
    """Joins a call that nothing continues to its twin, if they share an id or are in files that overlap.

    That is too little to drop either one beforehand, since both may go on in different ways.
    """
    continued = {stub.earlier for stub in stubs}
    first: dict[int, Stub] = {}
    for stub, key in sorted(_twin_keys(stubs), key=lambda each: each[0] not in continued):
        twin = first.setdefault(key, stub)
        if stub not in continued:
            stub.join(twin)


def _twin_keys(stubs: Iterable[Stub]) -> Iterator[tuple[Stub, int]]:
    """Without an id, equal calls in one file all count, so the second in a file is the twin of another's second."""
    times: Counter[int] = Counter()
    for stub in stubs:
        key = hash((stub.exact, stub.instructions, stub.response, stub.trace, stub.time, stub.group))
        if not stub.may_be_a_copy:
            times[in_file := hash((key, stub.file))] += 1
            key = hash((key, times[in_file]))
        yield stub, key
