"""A recorded call, in one form whatever wrote it."""

from dataclasses import dataclass
from datetime import datetime

from recbench.core.messages import UNCONSTRAINED, Constraints, Message, Tool, Usage


@dataclass(frozen=True)
class RecordedCall:
    """Its ids and its group only serve to join calls. A study stores no more than hashes of them."""

    place: str
    """Says where it is in the export, as in `week.jsonl, line 7`."""
    messages: tuple[Message, ...] = ()
    """All that was sent, with the system prompt first, and then the reply as one assistant message."""
    is_transcript: bool = False
    """True for a whole conversation, in which each assistant message is a turn. Otherwise only the last one is."""
    tools: tuple[Tool, ...] | None = None
    """None if the export does not say which tools were offered."""
    constraints: Constraints = UNCONSTRAINED
    problem: str | None = None
    """Why it cannot be replayed, in words that fit "3 turns have ...", such as `an image`."""
    lost_turns: int = 0
    """The turns that the problem costs. A transcript keeps the messages before the problem, and a call has none."""

    response_id: str | None = None
    """The provider's id of the reply."""
    previous_response_id: str | None = None
    """If set, the history of that call comes between this one's system prompt and its other messages."""
    span_id: str | None = None
    parent_span_id: str | None = None
    trace_id: str | None = None
    conversation_id: str | None = None
    group: str | None = None
    """The value that `family.columns.group` names."""

    file: int = 0
    """The number of its file in the export."""
    model: str | None = None
    usage: Usage | None = None
    """Its prompt tokens include those that were read from a cache or written to one."""
    time: datetime | None = None
    """In UTC."""
