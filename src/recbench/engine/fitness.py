"""Refuses a model that cannot take what its cells would send, before any item is opened."""

from recbench.core.errors import UsageError
from recbench.core.messages import Message, Request, Tool
from recbench.core.prompt import Prompt
from recbench.engine.design import Design
from recbench.formats.protocol import Protocol

_QUESTION = Message(role="user", content="What is in room 7?")
_SYSTEM = Message(role="system", content="Answer briefly.")
_EXAMPLE = (Message(role="user", content="What is in room 2?"), Message(role="assistant", content="A desk."))
_TOOL = Tool(
    name="list_room",
    # Long enough that a server's token count shows whether the model saw it.
    description="Lists what is in a room of the building, given the number on its door. " * 8,
    parameters='{"type": "object", "properties": {"room": {"type": "integer"}}, "required": ["room"]}',
)


def require_fit_models(protocol: Protocol, design: Design) -> None:
    for label, model in design.models.items():
        model.require_working(_neutral_request(protocol, label))
    trials: dict[tuple[str, Request], tuple[str, str]] = {}
    tool_users = {
        label: design.systems[label].identify().offers_tools_to
        for label, pin in protocol.systems.items()
        if pin.behaviour.writes_requests
    }
    for cell in protocol.cells:
        prompt = protocol.prompt(cell)
        if prompt.system or prompt.examples:
            for label in cell.candidates:
                trials[label, _with_the_roles_of([prompt])] = (
                    f"the prompt {cell.prompt}",
                    "Choose another model or prompt.",
                )
        if protocol.behaviour(cell).trigger == "tool":
            fix = "Choose a model that calls tools, or another system.trigger."
            trials[cell.model, Request((_QUESTION,), (_TOOL,))] = (f"the retrieval tool of {cell.system}", fix)
        for name in tool_users.get(cell.system, ()):
            label = cell.model if name is None else protocol.systems[cell.system].models[name]
            fix = "Choose a model that can. If that file gives it none, set system.needs_tools=false."
            trials[label, Request((_QUESTION,), (_TOOL,))] = (f"the tools of {cell.system}", fix)
    for (label, trial), (what, fix) in trials.items():
        if reason := design.models[label].cannot_take(trial):
            raise UsageError(f"The model {label} cannot take {what}: {reason}.", fix)


def _neutral_request(protocol: Protocol, model: str) -> Request:
    """It shows no item, and has every role that the model's prompts have."""
    return _with_the_roles_of([protocol.prompt(cell) for cell in protocol.cells if model in cell.candidates])


def _with_the_roles_of(prompts: list[Prompt]) -> Request:
    system = [_SYSTEM] if any(prompt.system for prompt in prompts) else []
    example = _EXAMPLE if any(prompt.examples for prompt in prompts) else ()
    return Request((*system, *example, _QUESTION))
