"""How a model asks for what a compressor left out, and how it is shown the result.

The verifier builds these messages again for stored studies, so a change to them is a new version.
"""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from recbench.core.messages import Message, Reply, Request, Tool, ToolCall
from recbench.core.prompt import Prompt
from recbench.core.record import Record
from recbench.core.values import well_formed
from recbench.formats.protocol import Behaviour

RETRIEVE = "RETRIEVE"

# These are the only texts in retrieved evidence that need not be in the source.
SPAN_HEADER = re.compile(r"\[Recovered Entroly span [0-9a-f]{16}\]")
WINDOW_GAP = "\n\n[... exact excerpt gap; retrieve full source by handle ...]\n\n"  # Entroly's own marker
FIELD_GAP = "\n[... other fields left out ...]\n"

SEARCH = Tool(
    name="search_omitted",
    description="Searches the parts of the document that were left out. Call it if the answer is not in sight.",
    parameters=json.dumps(
        {
            "type": "object",
            "properties": {"query": {"type": "string", "description": "An id or the words to look for."}},
            "required": ["query"],
        }
    ),
)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
# These two are the assistant's turns in version 1 of the conversation.
_READ = ToolCall(id="read00001", name="read_document")  # Mistral's chat templates take nine letters or digits only
_AFTER_READING = "The document was shortened. I will search it with my tool for whatever is missing."


class Excerpt(Record):
    header: str | None
    text: str


class ToolResult(Record):
    call: ToolCall
    """The call as the model wrote it."""
    text: str
    """What the model was given."""
    excerpts: tuple[Excerpt, ...]
    """The passages of the source in that text."""


def evidence_text(excerpts: Sequence[Excerpt]) -> str:
    """Writes the excerpts as the model reads them. Headers and gap markers count as tokens."""
    return "\n\n".join(f"{part.header}\n{part.text}" if part.header else part.text for part in excerpts)


def with_evidence(active: str, evidence: str) -> str:
    """Returns the context of a retry. It starts with the first call's context, so a backend can reuse that work."""
    return f"{active}\n\nRetrieved evidence:\n{evidence}"


def asks_for_retrieval(answer: str) -> bool:
    return answer.strip() == RETRIEVE


def first_request(prompt: Prompt, active: str, question: str, behaviour: Behaviour) -> Request:
    """Returns what `raw` would send for the compressed text, with the tools.

    It adds no line to say that the text was shortened, since a small model may repeat that instead of answering.
    """
    is_scripted = behaviour.conversation == 1
    messages = _scripted_turns(prompt, active, question) if is_scripted else prompt.render(active, question)
    return Request(messages, behaviour.tools, context=active)


def _scripted_turns(prompt: Prompt, active: str, question: str) -> tuple[Message, ...]:
    """Keeps the prompt in its own order, with a tool result where its context stands."""
    earlier = replace(prompt, trims=True).render("", question)[:-1]
    before, after = prompt.around_the_context(question)
    messages = [
        *earlier,
        Message(role="user", content=f"Read the document.\n\n{before}".strip()),
        Message(role="assistant", content="", tool_calls=(_READ,)),
        Message(role="tool", content=active, tool_call_id=_READ.id),
    ]
    if after:
        messages += [Message(role="assistant", content=_AFTER_READING), Message(role="user", content=after)]
    return tuple(messages)


def next_request(request: Request, reply: Reply, results: Sequence[ToolResult]) -> Request:
    answers = [Message(role="tool", content=result.text, tool_call_id=result.call.id) for result in results]
    context = "\n\n".join([str(request.context), *(result.text for result in results)])
    return Request((*request.messages, reply.message, *answers), request.tools, context=context)


def search_result(excerpts: Sequence[Excerpt]) -> str:
    """Returns what the model reads of a search that no MCP server answered."""
    return evidence_text(excerpts) or "Nothing was found."


def readings(result: str) -> list[str]:
    """Returns an MCP server's result as it is, and each string in its JSON without the escapes."""
    found = [result]
    for literal in _JSON_STRING.findall(result) if result.lstrip().startswith(("{", "[", '"')) else ():
        with contextlib.suppress(ValueError):
            found.append(well_formed(json.loads(literal)))
    return found
