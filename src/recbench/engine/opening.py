"""The checks between freezing a protocol and showing its first item to a model, and the entry in the ledger."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from recbench.analysis.evidence import PlannedGroups
from recbench.analysis.ledger import ANY_MODEL, Ledger, own_entries
from recbench.analysis.prospects import check_the_holdouts_size, note_merged_groups
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.item import Conversation, Item, Phase, Split, Task, document_name
from recbench.core.messages import Constraints, Message, Request, Tool
from recbench.core.prompt import Prompt
from recbench.core.values import sha256_bytes
from recbench.data.items import cell_items, stored_source
from recbench.data.listed import Documents, Listed
from recbench.engine.design import Design, as_the_judge, in_the_judges_keys
from recbench.engine.work import require_small_item
from recbench.formats.config import PromptSettings
from recbench.formats.ledger import KnownCode, item_hash, model_identity, older_hashes, record_hashes
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.wording import Sentences, new_items_advice
from recbench.systems.details import Setup

_QUESTION = Message(role="user", content="What is in room 7?")
_SYSTEM = Message(role="system", content="Answer briefly.")
_EXAMPLE = (Message(role="user", content="What is in room 2?"), Message(role="assistant", content="A desk."))
_SCHEMA = {"type": "object", "properties": {"room": {"type": "integer"}}, "required": ["room"]}
_TOOL = Tool(
    name="list_room",
    # Long enough that a server's token count shows whether the model saw it.
    description="Lists what is in a room of the building, given the number on its door. " * 8,
    parameters=json.dumps(_SCHEMA),
)
_WITH_A_TOOL = Request((_QUESTION,), (_TOOL,))


@dataclass
class _Read:
    """What one split of a family and seed was found to have."""

    hashes: set[str] = field(default_factory=set)
    older_hashes: set[str] = field(default_factory=set)
    inputs: set[type] = field(default_factory=set)
    has_contexts: bool = False
    instructions: set[int] = field(default_factory=set)
    trials: dict[Request, None] = field(default_factory=dict)


class Survey:
    """Makes the items of each family and seed once, and refuses a study whose cells cannot take them."""

    def __init__(
        self, protocol: Protocol, design: Design, folder: Path, ledger: Ledger, *, counts_prompts: bool
    ) -> None:
        """With `counts_prompts`, each request that is known beforehand is held against its model's context."""
        self._protocol, self._design, self._folder = protocol, design, folder
        self._with_older_hashes = protocol.phase is Phase.HOLDOUT and ledger.has_older_items()
        self._read: dict[tuple[str, int, bool], _Read] = {}
        self._counts_prompts = counts_prompts
        self.planned = PlannedGroups(protocol)
        self.hashes: dict[str, set[str]] = {}
        """For each model's identity, the items that the ledger must know it to have seen."""
        self.older_hashes: dict[str, set[str]] = {}
        self.trials: dict[tuple[str, Request], str] = {}
        """Each model with a request that is like one which it will be sent, and the family that has those."""
        self.too_long = 0
        self.longest = (0, "")
        """The length of the longest prompt that does not fit, and a line about it."""
        _require_separate_records(protocol, design, folder)
        for cell in protocol.cells:
            for calibration in (False, True) if cell.measured else (False,):
                self._add(cell, self._items_of(cell, calibration=calibration))

    def _add(self, cell: Cell, read: _Read) -> None:
        protocol, prompt = self._protocol, self._protocol.prompt(cell)
        if prompt.system is not None and len(read.instructions) > 1:
            note(
                f"Notice: the conversations of {cell.family} have {len(read.instructions)} different system prompts, "
                f"and the prompt {cell.prompt} replaces them all."
            )
        if protocol.behaviour(cell).uses_prompt:
            _require_contexts_shown(prompt, cell, read.has_contexts)
        self.trials |= {(label, trial): cell.family for label in cell.candidates for trial in read.trials}
        if protocol.phase is Phase.HOLDOUT:
            models = [model_identity(protocol, label) for label in protocol.models_of(cell)]
        else:
            models = [ANY_MODEL] if self._design.families[cell.family].RECORDS_DEVELOPMENT else []
        for model in models:
            self.hashes.setdefault(model, set()).update(read.hashes)
            self.older_hashes.setdefault(model, set()).update(read.older_hashes)

    def _items_of(self, cell: Cell, *, calibration: bool) -> _Read:
        protocol, key = self._protocol, (cell.family, cell.seed, calibration)
        if key in self._read:
            return self._read[key]
        read = self._read[key] = _Read()
        family = self._design.families[cell.family]
        source = stored_source(protocol.families[cell.family], self._folder)
        used = partial(family.records_used, Split.of(protocol.phase, calibration=calibration), cell.seed, source)
        read.hashes |= record_hashes(family.records_shown(used()))
        if protocol.phase is Phase.HOLDOUT and isinstance(family, Listed):
            read.older_hashes |= record_hashes(family.hashes_if_misread(used()))
        alike = [Setup.of(protocol, each) for each in protocol.cells if (each.family, each.seed, False) == key]
        for item in cell_items(family, protocol, cell, self._folder, calibration=calibration):
            require_small_item(item)
            if not calibration:
                self.planned.add(cell, item)
            if (kind := Conversation if isinstance(item.input, Conversation) else Task) not in read.inputs:
                read.inputs.add(kind)
                for setup in alike:
                    require_to_fit(kind, setup, self._design)
            for setup in alike if self._counts_prompts else ():
                self._count(setup, item)
            if self._counts_prompts and self._design.judge:
                self._count_for_the_judge(cell.family, item)
            read.hashes.add(item_hash(item.input))
            if self._with_older_hashes:
                read.older_hashes |= older_hashes(item.input)
            read.has_contexts = read.has_contexts or bool(item.input.context.strip())
            if isinstance(turn := item.input, Conversation):
                read.instructions.add(hash(turn.instructions))
                read.trials[_trial_like(turn)] = None
        return read

    def _count(self, setup: Setup, item: Item) -> None:
        request = self._design.systems[setup.cell.system].known_request(item.input, setup)
        if request and (error := self._design.models[setup.model].context_error(request)):
            self._note_too_long(request, f"{setup.cell.name}, {item.id}: {error}")

    def _count_for_the_judge(self, family: str, item: Item) -> None:
        """The expected reply stands in for the one to come."""
        request = self._design.families[family].judges_request(item, item.expected)
        if request and (error := self._design.models[str(self._design.judge)].context_error(request)):
            self._note_too_long(request, f"the judge's request for {item.id}: {in_the_judges_keys(error)}")

    def _note_too_long(self, request: Request, line: str) -> None:
        self.too_long += 1
        if len(request.text) > self.longest[0]:
            self.longest = len(request.text), line


def require_to_fit(kind: type, setup: Setup, design: Design) -> None:
    """Refuses a cell whose system or prompt cannot work on inputs of this kind."""
    cell, prompt = setup.cell, design.prompt_settings(setup.cell)
    design.systems[cell.system].check_input(kind, setup)
    has_more = prompt != PromptSettings(system=prompt.system) or not design.families[cell.family].has_default_prompt
    if kind is Conversation and has_more:
        raise UsageError(
            f"The conversations of {cell.family} bring their own prompt.",
            "Leave the prompt out, or set prompt.system alone, which replaces their system prompt.",
        )


def _trial_like(turn: Conversation) -> Request:
    """Returns a request that needs the same abilities as the turn, and shows nothing of it."""
    fields = turn.constraints.as_openai()
    if isinstance(fields.get("tool_choice"), dict):
        fields["tool_choice"] = {"type": "function", "function": {"name": _TOOL.name}}
    if isinstance(form := fields.get("response_format"), dict) and "json_schema" in form:
        fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "room", "schema": _SCHEMA}}
    # OpenAI refuses a JSON format unless a message asks for JSON.
    asked = Message(role="user", content=f"{_QUESTION.text} Answer in JSON.") if form else _QUESTION
    return Request((asked,), (_TOOL,) if turn.tools else (), constraints=Constraints.from_openai(fields))


def check_items(protocol: Protocol, design: Design, folder: Path, ledger: Ledger, *, accepts_errors: bool) -> Survey:
    """Checks that every cell's items can be made and asked."""
    is_holdout = protocol.phase is Phase.HOLDOUT
    for family in design.families.values():
        for line in family.describe_items():
            note(line)
    survey = Survey(protocol, design, folder, ledger, counts_prompts=True)
    for (label, trial), family_label in survey.trials.items():
        if needs := [*(["tools"] if trial.tools else []), *trial.constraints.as_openai()]:
            what = f"the {', '.join(needs)} of {family_label}"
            _require_to_take(design, label, trial, what, "Choose a model and a server that can.")
    if survey.too_long:
        problem = f"Prompts that do not fit: {survey.too_long}. The longest is in {survey.longest[1]}."
        if is_holdout and not accepts_errors:
            raise UsageError(problem, "No item was shown to a model. To run the others, pass gates.no_errors=false.")
        note(f"Warning: {problem} They are not sent, and become error rows.")
    note_merged_groups(protocol, survey.planned)
    if protocol.policy.stop_early and not protocol.comparisons:
        note("Notice: policy.stop_early has no comparison to decide, so every item runs.")
    if is_holdout and not ledger.continues(protocol):
        check_the_holdouts_size(protocol, survey.planned, ledger.entries_for(protocol))
    return survey


def open_items(protocol: Protocol, design: Design, survey: Survey, ledger: Ledger) -> None:
    """Enters the items in the ledger, where that matters."""
    if survey.hashes:
        ledger.open(protocol, survey.hashes, survey.older_hashes, list(dict.fromkeys(_known_code(protocol, design))))
    for entry in own_entries(protocol, ledger.entries_for(protocol)):
        if entry.event == "completed":
            note(f"This holdout first ran to its end on {entry.time[:10]}, so this run counts as a replication.")
        for other in entry.overlaps:
            reason, advice = Sentences(protocol).already_used(other), new_items_advice(protocol)
            note(f"Warning: this study can make no claim: {reason}. For one that can, {advice}.")


def require_fit_models(protocol: Protocol, design: Design) -> None:
    """Refuses a model that cannot take what its cells would send. The trials show it no item."""
    for label, model in design.answering.items():
        model.require_working(_with_the_roles_of([protocol.prompt(c) for c in protocol.cells if label in c.candidates]))
    trials: dict[tuple[str, Request], tuple[str, str]] = {}
    if design.judge:
        with as_the_judge():
            design.models[design.judge].require_working(trial := Request((_SYSTEM, _QUESTION)))
        trials[design.judge, trial] = "a system message", "Choose another judge."
    tool_users = {
        label: design.systems[label].identify().offers_tools_to
        for label, pin in protocol.systems.items()
        if pin.behaviour.writes_requests
    }
    for cell in protocol.cells:
        prompt = protocol.prompt(cell)
        for label in cell.candidates if prompt.system or prompt.examples else ():
            trials[label, _with_the_roles_of([prompt])] = f"the prompt {cell.prompt}", "Choose another model or prompt."
        if protocol.behaviour(cell).tools:
            fix = "Choose a model that calls tools, or another system.trigger."
            trials[cell.model, _WITH_A_TOOL] = f"the retrieval tool of {cell.system}", fix
        for name in tool_users.get(cell.system, ()):
            label = cell.model if name is None else protocol.systems[cell.system].models[name]
            key = "needs_tools" if hasattr(design.systems[cell.system], "needs_tools") else "retrieval"
            fix = f"Choose a model that can. If the system is to give it none, set system.{key}=false."
            trials[label, _WITH_A_TOOL] = f"the tools of {cell.system}", fix
    for (label, trial), (what, fix) in trials.items():
        _require_to_take(design, label, trial, what, fix)


def _require_to_take(design: Design, model: str, trial: Request, what: str, fix: str) -> None:
    if reason := design.models[model].cannot_take(trial):
        raise UsageError(f"The model {model} cannot take {what}: {reason}.", fix)


def _with_the_roles_of(prompts: list[Prompt]) -> Request:
    system = [_SYSTEM] if any(prompt.system for prompt in prompts) else []
    example = _EXAMPLE if any(prompt.examples for prompt in prompts) else ()
    return Request((*system, *example, _QUESTION))


def _known_code(protocol: Protocol, design: Design) -> Iterator[KnownCode]:
    for label, pin in protocol.systems.items():
        if pin.code_sha256:
            lines = [
                line.rstrip() for file in design.systems[label].code_files() for line in file.read_bytes().splitlines()
            ]
            tidied = [sha256_bytes(b"\n".join(filter(None, lines)))] if lines else []
            yield KnownCode(system=pin.name, version=pin.version, digests=(pin.code_sha256, *tidied))


def _require_contexts_shown(prompt: Prompt, cell: Cell, items_have_contexts: bool) -> None:
    if items_have_contexts and not prompt.shows_context:
        lost = f"The items of {cell.family}"
    elif any(example.context for example in prompt.examples) and "{context}" not in prompt.template:
        lost = "The examples"
    else:
        return
    raise UsageError(f"{lost} have a context, and the template of {cell.name} has no {{context}}.", "Add it there.")


def _require_separate_records(protocol: Protocol, design: Design, folder: Path) -> None:
    """Pooled families may cut one log in two ways. Their documents then overlap, and are not separate groups."""
    if protocol.phase is not Phase.HOLDOUT:
        return
    pools = {tuple(dict.fromkeys(protocol.cell[name].family for name in each.a_cells)) for each in protocol.comparisons}
    for pool in sorted(pools):
        labels = [label for label in pool if isinstance(design.families[label], Documents)]
        if len(labels) > 1:
            _require_separate(labels, protocol, folder)


def _require_separate(labels: list[str], protocol: Protocol, folder: Path) -> None:
    first_seen: dict[str, tuple[str, str | None]] = {}
    for label in labels:
        for document in stored_source(protocol.families[label], folder):
            name = document_name(document["context"])
            for record in document["records"]:
                other_label, other_name = first_seen.setdefault(record, (label, name))
                if other_label != label and other_name != name:
                    raise UsageError(
                        f"{other_label} and {label} have the same records in different documents, "
                        "so a comparison that pools them would count that evidence twice.",
                        "Run the holdout with one of them.",
                    )
