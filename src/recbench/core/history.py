"""What providers demand of the messages of a request."""

from collections.abc import Sequence

from recbench.core.messages import Message, json_object


def history_error(messages: Sequence[Message]) -> str | None:
    """Says why no provider would accept these messages. Ids may recur, so a result answers the latest open call."""
    if not messages:
        return "it has no messages"
    unanswered: list[str] = []
    for number, message in enumerate(messages, 1):
        if message.role == "tool":
            if (message.tool_call_id or "") not in unanswered:
                return f"message {number} is a tool result without its call"
            unanswered.remove(message.tool_call_id or "")
        elif unanswered:
            return f"the tool call {unanswered[0][:60]!r} has no result before message {number}"
        elif message.tool_calls and message.role != "assistant":
            return f"message {number} has a tool call, and is not the assistant's"
        else:
            unanswered = [call.id for call in message.tool_calls]
        if broken := [call.name for call in message.tool_calls if json_object(call.arguments) is None]:
            return f"in message {number}, the arguments of {broken[0][:60]} are not a JSON object"
        if message.content is None and not message.tool_calls:
            return f"message {number} has no content"
    return f"the tool call {unanswered[0][:60]!r} has no result" if unanswered else None
