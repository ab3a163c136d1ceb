"""The protocol: everything that was decided, and nothing about where or when."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    Field,
    JsonValue,
    ModelWrapValidatorHandler,
    NonNegativeInt,
    PrivateAttr,
    model_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from recbench.core import JUDGE
from recbench.core.errors import Damaged, UsageError
from recbench.core.item import Phase
from recbench.core.messages import Tool
from recbench.core.prompt import DEFAULT_PROMPT, Prompt
from recbench.core.record import Record, Sha256, added_later, require_format, uses_later_fields
from recbench.core.values import differences, sha256_json, some
from recbench.files import MAX_DEPTH, read_document, write_atomically
from recbench.formats.config import MAX_REPEATS, Budget, Gates, Margin, Policy, PriceTier, PromptSettings, Supersedes

PROTOCOL_FORMATS = tuple(f"recbench.protocol.v{number}" for number in range(1, 6))
"""recbench writes the oldest format that supports the fields in use, so that an older protocol keeps its hash."""
REFERENCE = "raw"
"""The kind of system that others are compared with, where a comparison names no other."""
ROUTED = "routed"  # the model of a cell whose system chooses among several
_LATER_PRICES = ("price_cache_write", "price_tiers", "price_list")
PRICES = ("price_input", "price_cached_input", "price_output", *_LATER_PRICES)
NO_LIST = "none"  # the value of `price_list` that fills in no prices
RECORDS_PROMPT = (
    "Text:\n{context}\n\nQuestion: {question}\n\nFind the answer in the text and reply with that answer only."
)
RECORDS_PROMPT_WITH_RETRIEVAL = f"{RECORDS_PROMPT} If there is none, answer RETRIEVE."
"""Frozen protocols of the family `records` depend on these two texts, so they never change."""
MAX_ROUNDS = 20
MAX_COMPARISONS = 70_000  # a study.json can hold about this many
_MAX_BYTES = 16 * 2**20


class Pin(Record):
    settings: dict[str, JsonValue]
    code_sha256: Sha256 | None
    """The digest of the user's own code, where there is any."""

    @property
    def kind(self) -> str:
        return str(self.settings.get("kind"))


class Prices(Record):
    """The keys of a model that say what a million tokens cost."""

    price_input: float = 0.0
    price_cached_input: float | None = None
    price_cache_write: float | None = None
    price_output: float = 0.0
    price_tiers: tuple[PriceTier, ...] = ()
    price_list: str | None = None

    @cached_property
    def depend_on_a_cache(self) -> bool:
        levels: list[Prices | PriceTier] = [self, *self.price_tiers]
        return any(each.price_cached_input is not None or each.price_cache_write is not None for each in levels)


class ModelPin(Pin):
    digest: Sha256 | None
    """Of the weights. None where a server does not tell."""
    details: dict[str, str | int]

    @property
    def name(self) -> str:
        return str(self.settings.get("name"))

    @property
    def is_priced(self) -> bool:
        return bool(self.prices.price_input or self.prices.price_cached_input or self.prices.price_output)

    @cached_property
    def prices(self) -> Prices:
        return Prices.model_validate({key: self.settings[key] for key in PRICES if key in self.settings})

    @model_validator(mode="after")
    def _has_sound_prices(self) -> Self:
        _ = self.prices
        return self

    @cached_property
    def settings_sha256(self) -> str:
        """Covers what shapes a reply. Prices and patience do not."""
        ignored = {*PRICES, "timeout_s"}
        kept = {key: value for key, value in self.settings.items() if key not in ignored}
        return sha256_json([kept, self.code_sha256])


class Behaviour(Record):
    """What a system declares that it does. Its rows are checked against this."""

    mode: Literal["direct", "compress", "route", "pipeline"]
    trigger: Literal["never", "model", "always", "tool"]
    takes: Literal["nothing", "tokens", "ratio"]
    stores_source: bool
    writes_requests: bool = added_later(False)
    """The user's code sends requests of its own through `llm`."""
    tools: tuple[Tool, ...] = added_later(())
    """What the trigger `tool` offers the model, for at most `rounds` rounds."""
    rounds: Annotated[int, Field(ge=0, le=MAX_ROUNDS)] = added_later(0)
    over_mcp: bool = added_later(False)
    """A server words the tools' results."""
    conversation: Literal[1, 2] = added_later(1)
    """The version of the messages in which the trigger `tool` shows the model its context."""

    @property
    def retrieves(self) -> bool:
        return self.trigger != "never"

    @property
    def compresses(self) -> bool:
        return self.mode == "compress"

    @property
    def uses_prompt(self) -> bool:
        return self.mode != "pipeline"

    @property
    def chooses_model(self) -> bool:
        """True if its cell's model is chosen among the candidates, before any scored item is asked."""
        return self.mode == "route"

    @property
    def writes_all_requests(self) -> bool:
        """True if nothing but its own code says what it asks. A compressor's last requests follow the cell's prompt."""
        return self.writes_requests and not self.compresses

    @model_validator(mode="after")
    def _has_tools_to_call(self) -> Self:
        by_tool = self.trigger == "tool"
        if (bool(self.tools), bool(self.rounds)) != (by_tool, by_tool) or (self.over_mcp and not by_tool):
            raise ValueError("tools and rounds go with the trigger tool")
        return self


DIRECT = Behaviour(mode="direct", trigger="never", takes="nothing", stores_source=False)
"""The behaviour of a system that sends the whole input once."""


class SystemPin(Pin):
    name: str
    """The config choice, without swept settings."""
    version: str
    behaviour: Behaviour
    models: dict[str, str] = added_later({})
    """For each name that the system may pass to `llm`, the model's label."""

    @property
    def is_reference(self) -> bool:
        return self.kind == REFERENCE

    @property
    def may_depend_on_budget(self) -> bool:
        """A system that gets no budget for its context may still get the cap on evidence."""
        return self.gets_budget or self.behaviour.retrieves

    @property
    def gets_budget(self) -> bool:
        """Headroom's profile overwrites the ratio, though frozen protocols say that it takes one."""
        return self.behaviour.takes != "nothing" and not (self.kind == "headroom" and self.settings.get("profile"))


class Volume(Record):
    """Some recorded turns, with their tokens: as the provider counted them, or else those of their texts."""

    turns: NonNegativeInt = 0
    prompt_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    unmeasured_turns: NonNegativeInt = 0
    """Those of the turns whose tokens are not known, since the export has neither their usage nor their whole text."""

    def __add__(self, other: "Volume") -> "Volume":
        return Volume(**{name: count + getattr(other, name) for name, count in self})


class Coverage(Record):
    """How much of the conversations in a study's source its items stand for."""

    scored: Volume
    unscored: Volume
    """The turns that the checker cannot score, and those that cannot be replayed."""


class FamilyPin(Pin):
    version: str
    """Of the generator or reader."""
    checker_version: str = added_later("1")
    n: int = Field(ge=1, le=1_000_000)
    source_sha256: Sha256 | None
    """Names the file in the study's `sources/` from which the items are made."""
    checker_sha256: Sha256 | None
    limitations: tuple[str, ...]
    models: dict[str, str] = added_later({})
    """For each model that its scorer may name, the model's label."""
    has_conversations: bool = added_later(False)
    coverage: Coverage | None = added_later(None)
    probes_sha256: Sha256 | None = added_later(None)
    """Where a judge scores its replies, this names the file in `sources/` that has the probes for that judge."""

    @property
    def checker(self) -> str | None:
        """None for a family without the key `family.checker`, and for a user's own checker."""
        return None if self.checker_sha256 or "checker" not in self.settings else str(self.settings["checker"])

    @property
    def rubric(self) -> str | None:
        """The user's own, if there is one."""
        return str(self.settings["rubric"]) if self.settings.get("rubric") else None

    @property
    def judge(self) -> str | None:
        """The label of the judge's model."""
        return self.models.get(JUDGE) if self.probes_sha256 else None

    @property
    def is_a_fixed_list(self) -> bool:
        """Its items are read from a file, so no seed makes new ones. The three others draw theirs from a source."""
        return self.source_sha256 is not None and self.kind not in ("code_symbol", "data_statistics", "research")

    def template_for(self, behaviour: Behaviour) -> str:
        """From its version 4, the default prompt of `records` offers retrieval to a system that acts on that reply."""
        template = str(self.settings.get("prompt"))
        adapts = self.kind == "records" and self.version not in ("1", "2", "3") and template == RECORDS_PROMPT
        return RECORDS_PROMPT_WITH_RETRIEVAL if adapts and behaviour.trigger == "model" else template


class Cell(Record):
    name: str
    model: str
    system: str
    family: str
    prompt: str = added_later(DEFAULT_PROMPT)
    budget: str
    seed: int
    candidates: tuple[str, ...]
    """The models that may answer, best tie-break first. One, unless the system routes."""

    @property
    def measured(self) -> tuple[str, ...]:
        """The models that are tried on calibration items. A single candidate needs no trial."""
        return self.candidates if len(self.candidates) > 1 else ()


class Pairing(Record):
    """A comparison resolved to cells. `a_cells[i]` and `b_cells[i]` have the same items."""

    a: str
    b: str
    a_cells: tuple[str, ...] = Field(min_length=1)
    b_cells: tuple[str, ...] = Field(min_length=1)
    margin: Margin | None = added_later(None)
    """How much worse than b the test lets a be. None tests for a difference."""


class Tokenizer(Record):
    name: str
    sha256: Sha256


class Protocol(Record):
    """A stored mapping, with typed access to it.

    The mapping itself is what is hashed and written back, so a field that a later release adds changes neither.
    """

    format: str
    name: str = Field(pattern=r"^\w[\w.-]{0,63}$")
    phase: Phase
    supersedes: Supersedes | None
    tokenizer: Tokenizer
    models: dict[str, ModelPin]
    systems: dict[str, SystemPin]
    families: dict[str, FamilyPin]
    prompts: dict[str, PromptSettings] = added_later({})
    """The default one is here only if it changes the family's own."""
    budgets: dict[str, Budget]
    cells: tuple[Cell, ...] = Field(min_length=1)
    comparisons: tuple[Pairing, ...]
    gates: Gates
    policy: Policy
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)] = added_later(1)

    _stored: dict[str, Any] = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_the_mapping(cls, stored: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        protocol = validate(stored)
        if isinstance(stored, dict):
            # Validation converts, as from "8" to 8. What is hashed must be what is used.
            used = {name: to_jsonable_python(value) for name, value in protocol}
            converted = differences(stored, used)
            if converted:
                raise ValueError(f"{converted[0].key} is not written as recbench writes it")
            protocol._stored = stored
        return protocol

    @model_serializer
    def _as_stored(self) -> dict[str, Any]:
        return self._stored

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        if len(self.cell) != len(self.cells):
            raise ValueError("two cells share a name")
        for cell in self.cells:
            known = cell.system in self.systems and cell.family in self.families and cell.budget in self.budgets
            known = known and cell.prompt in (DEFAULT_PROMPT, *self.prompts)
            if not (known and cell.candidates and set(self.models_of(cell)) <= self.models.keys()):
                raise ValueError(f"cell {cell.name} names something that the protocol does not define")
        if not {label for pin in self.families.values() for label in pin.models.values()} <= self.models.keys():
            raise ValueError("a family names a model that the protocol does not define")
        for pairing in self.comparisons:
            sides = {*pairing.a_cells, *pairing.b_cells}
            if len(pairing.a_cells) != len(pairing.b_cells) or not sides <= self.cell.keys():
                raise ValueError(f"the cells of {pairing.a} against {pairing.b} do not pair up")
        return self

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if self.format not in PROTOCOL_FORMATS[PROTOCOL_FORMATS.index(self.oldest_format()) :]:
            raise ValueError(f"it has a key that {self.format[:40]} does not")
        return self

    def oldest_format(self) -> str:
        """Returns the first format that has every field which this protocol uses."""
        has_margin = self.policy.margin is not None or any(each.margin is not None for each in self.comparisons)
        is_needed = [
            True,
            uses_later_fields({key: value for key, value in self if key != "comparisons"}),
            has_margin or self.policy.stop_early or self.repeats > 1,
            any(pin.behaviour.tools for pin in self.systems.values()),
            any(pin.models or pin.has_conversations for pin in self.families.values())
            or self.policy.weigh != "items"
            or any(pin.behaviour.conversation > 1 for pin in self.systems.values())
            or any(key in pin.settings for pin in self.models.values() for key in _LATER_PRICES),
        ]
        return list(compress(PROTOCOL_FORMATS, is_needed))[-1]

    @cached_property
    def cell(self) -> dict[str, Cell]:
        return {cell.name: cell for cell in self.cells}

    @cached_property
    def sha256(self) -> str:
        return sha256_json(self._stored)

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.sha256[:12]}"

    @cached_property
    def judge(self) -> str | None:
        """The label of the judge's model. A study has at most one."""
        return next((pin.judge for pin in self.families.values() if pin.judge), None)

    @property
    def answering(self) -> dict[str, ModelPin]:
        """The models apart from the judge."""
        return {label: pin for label, pin in self.models.items() if label != self.judge}

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys(pin.name for pin in self.answering.values()))

    @property
    def short_model_names(self) -> str:
        return some(PureWindowsPath(name).name or name for name in self.model_names)

    @property
    def stops_early(self) -> bool:
        """With nothing to compare, there is nothing to decide."""
        return self.policy.stop_early and bool(self.comparisons)

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({cell.seed for cell in self.cells})

    def group_rank(self, group: str) -> int:
        """Groups are taken in the order of this number, which also stands for the group."""
        return int(sha256_json([self.seeds, self.phase, group])[:15], 16)

    def family_setting(self, pairing: Pairing, key: str) -> list[JsonValue]:
        """Returns that setting of each family that `pairing` compares on."""
        return [self.families[self.cell[name].family].settings.get(key) for name in pairing.a_cells]

    def sides(self, pairing: Pairing) -> tuple[list[Cell], list[Cell]]:
        return [self.cell[name] for name in pairing.a_cells], [self.cell[name] for name in pairing.b_cells]

    def behaviour(self, cell: Cell) -> Behaviour:
        return self.systems[cell.system].behaviour

    def models_of(self, cell: Cell) -> tuple[str, ...]:
        """Returns the label of every model that the cell's system may ask."""
        return tuple(dict.fromkeys([*cell.candidates, *self.systems[cell.system].models.values()]))

    def unpriced(self, cells: Iterable[Cell]) -> list[str]:
        """Names the models of these cells that have no price. With any, their money is not known."""
        pins = (self.models[label] for cell in cells for label in self.models_of(cell))
        return list(dict.fromkeys(pin.name for pin in pins if not pin.is_priced))

    def has_free_output(self, cells: Iterable[Cell]) -> bool:
        """True if a model of these cells has no price for its output. Their money then misses a longer reply."""
        return not all(self.models[label].prices.price_output for cell in cells for label in self.models_of(cell))

    def share_a_model(self, a: Cell, b: Cell) -> bool:
        """True if the same model is meant to answer in both. Its limits and sampling may differ."""
        pins = [self.models[label] for label in (*a.candidates, *b.candidates)]
        identities = [(pin.name, pin.digest, pin.settings.get("extra_body"), pin.prices) for pin in pins]
        return all(each == identities[0] for each in identities)

    def prompt(self, cell: Cell) -> Prompt:
        behaviour = self.behaviour(cell)
        settings = self.prompts.get(cell.prompt) if behaviour.uses_prompt else None
        return (settings or PromptSettings()).for_family(self.families[cell.family].template_for(behaviour))

    @cached_property
    def as_yaml(self) -> str:
        body = yaml.dump(self._stored, Dumper=_Dumper, sort_keys=False, width=110)
        return f"# Frozen by recbench; never edit. SHA-256 of the content: {self.sha256}\n{body}"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def freeze(protocol: Protocol, folder: Path) -> Path:
    """Writes the protocol once. A file that is already there must say the same."""
    path = folder / f"{protocol.stem}.yaml"
    if path.exists():
        if path.read_bytes() != protocol.as_yaml.encode():
            read_protocol(path)  # it refuses a file whose content no longer has the hash in its name
    else:
        if len(protocol.comparisons) > MAX_COMPARISONS or len(data := protocol.as_yaml.encode()) > _MAX_BYTES:
            raise UsageError(
                f"The protocol of {len(protocol.cells)} cells and {len(protocol.comparisons)} comparisons would be "
                f"over the limit of {_MAX_BYTES // 2**20} MB or {MAX_COMPARISONS} comparisons.",
                "Sweep fewer values, or name the pairs to test in `comparisons`.",
            )
        write_atomically(path, data)
    return path


def frozen_as(stem: str, folder: Path) -> Protocol | None:
    """Returns the protocol with that file name, or None if its file is gone or cannot be read."""
    try:
        return read_protocol(folder / f"{stem}.yaml")
    except UsageError:
        return None


def read_protocol(path: Path) -> Protocol:
    """Reads a protocol as plain data: no tag, alias or interpolation in it takes effect."""
    data = read_document(path, _MAX_BYTES)
    try:
        _require_a_shallow_tree(data, path)
        value = yaml.load(data, yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise Damaged(path, "it is not plain YAML (" + " ".join(str(error).split())[:200] + ")") from None
    require_format(value, PROTOCOL_FORMATS, path)
    protocol = Protocol.load(value, path)
    suffix = path.stem.rpartition("-")[2]
    named_by_hash = len(suffix) == 12 and set(suffix) <= set("0123456789abcdef")
    if named_by_hash and not protocol.sha256.startswith(suffix):
        raise Damaged(path, f"it was changed after it was frozen, and now hashes to {protocol.sha256[:12]}")
    return protocol


def _require_a_shallow_tree(data: bytes, path: Path) -> None:
    """This goes by the parser's events, since loading deeply nested YAML would crash the process."""
    depth = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            raise Damaged(path, "a protocol has no YAML aliases")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth >= MAX_DEPTH:
            raise Damaged(path, "it is nested too deeply")


def preset_of(label: str) -> str:
    """Returns `lookup` for `lookup(tokens=500)`. A frozen protocol has the preset of a family only in its label."""
    return re.split(r"[(#]", label)[0]
