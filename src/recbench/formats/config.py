"""The settings of a whole study, and a cell's prompt, budget and seed."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from recbench.core.item import Phase
from recbench.core.prompt import Example, Prompt
from recbench.core.record import added_later
from recbench.core.settings import Local, Settings, Text, UserPath

MAX_REPEATS = 1000
_GIVE_A_SHARE = "Give a share between 0 and 1: 0.05 is five points"


def _is_no_percentage(margin: object) -> object:
    if isinstance(margin, str) and margin.endswith("%"):
        raise ValueError(_GIVE_A_SHARE)
    return margin


def _is_a_share(margin: float) -> float:
    if not 0 < margin < 1:
        raise ValueError(_GIVE_A_SHARE)
    return margin


Margin = Annotated[float, BeforeValidator(_is_no_percentage), AfterValidator(_is_a_share)]
Weigh = Literal["items", "groups"]


class Budget(Settings):
    active_tokens: PositiveInt
    """The cap on the compressed context."""
    evidence_tokens: PositiveInt
    """The cap on retrieved evidence."""
    ratio: float | None = Field(default=None, gt=0, le=1)
    """For a compressor that takes a ratio. Unset, it is `active_tokens` over the input's tokens."""


class PromptSettings(Settings):
    system: Annotated[str | None, Text.LITERAL] = None
    """The system message."""
    template: Annotated[str | None, Text.LITERAL] = None
    """The user message, with `{question}`, and `{context}` if the items have one. Unset, `family.prompt`."""
    examples: tuple[Example, ...] = ()
    """Few-shot examples, each with `question`, `answer` and optionally `context`."""
    answer_after: Annotated[str | None, Text.LITERAL] = Field(default=None, min_length=1)
    """Judge only what follows the last occurrence of this text. A reply without it is judged whole."""

    @field_validator("template")
    @classmethod
    def _asks_the_question(cls, template: str | None) -> str | None:
        if template is not None and "{question}" not in template:
            raise ValueError("It needs {question}, and {context} if the items have one")
        return template

    def for_family(self, family_template: str) -> Prompt:
        template = self.template or family_template
        return Prompt(template, self.system, self.examples, self.answer_after, trims=self.template is not None)


class Seed(Settings):
    value: NonNegativeInt
    """With the phase, it decides the items."""


class Paths(Settings):
    root: UserPath = Field(default=Path(), validate_default=True)
    """Where `protocols/`, `outputs/` and `mlruns/` go."""

    @property
    def protocols(self) -> Path:
        return self.root / "protocols"

    @property
    def outputs(self) -> Path:
        return self.root / "outputs"

    @property
    def unfinished(self) -> Path:
        return self.outputs / ".unfinished"

    @property
    def finished(self) -> Path:
        return self.outputs / ".finished"

    @property
    def mlruns(self) -> Path:
        return self.root / "mlruns"


class Tracking(Settings):
    enabled: bool = True
    """Log the study to MLflow."""
    uri: str | None = None
    """An MLflow server or database. Unset, `MLFLOW_TRACKING_URI`, or else the store in `mlruns/`."""
    experiment: Annotated[str | None, Text.PHRASE] = Field(default=None, min_length=1, max_length=256)
    """MLflow's experiment, which may be a path. Unset, a `name` that you set, or `MLFLOW_EXPERIMENT_NAME`."""
    rows: bool = False
    """Send a remote MLflow your data too: the rows, the sources and the report. A local store always gets them."""


class PriceTier(Settings):
    """The prices of every token of a call whose prompt has more than `above` tokens."""

    above: PositiveInt
    price_input: NonNegativeFloat | None = None
    price_cached_input: NonNegativeFloat | None = None
    price_cache_write: NonNegativeFloat | None = None
    price_output: NonNegativeFloat | None = None


class Run(Settings):
    in_flight: int | None = Field(default=None, ge=1, le=1024)
    """The most calls that may be under way, and so unrecorded, at one moment in one process. Unset, by the backend."""
    cache: bool = True
    """Let a development study reuse earlier replies, and the compressions of pinned code. A holdout never does."""
    allow_new_host: bool = False
    """Resume against another server than the one that gave the recorded calls. The limitations then say so."""
    not_secret: tuple[str, ...] = ()
    """Keys, flags and variables to hash and store, though they come from the environment or look like credentials."""
    max_cost: PositiveFloat | None = None
    """Stop, resumably, before the study's calls could cost more than this at the model's prices."""
    max_tokens: PositiveInt | None = None
    """Stop, resumably, before the study's calls could use more tokens than this, sent and received."""


class Regression(Settings):
    gates: bool = False
    """Exit 3 when a gate fails. Each key below implies it."""
    baseline: UserPath | None = None
    """A saved study. Exit 3 when a cell scores lower than there, stops compressing, or cannot be paired with it."""
    against_raw: bool = False
    """Exit 3 when a system scores lower than `raw` in this study, or a compressor hardly compresses."""
    margin: float = Field(default=0.0, ge=0, le=1)
    """The loss that `baseline` and `against_raw` tolerate: 0.05 is five points."""
    max_token_growth: NonNegativeFloat | None = None
    """Exit 3 when a cell's tokens are above the baseline's by more than this share: 0.1 is 10%."""
    max_cost_growth: NonNegativeFloat | None = None
    """Exit 3 when a cell's cost is above the baseline's by more than this share: 0.1 is 10%."""
    max_token_ratio: PositiveFloat | None = None
    """Exit 3 when a system uses more than this share of the tokens of `raw` in this study."""
    min_accuracy: float | None = Field(default=None, ge=0, le=1)
    """Exit 3 when a cell's accuracy is below this."""

    @property
    def is_on(self) -> bool:
        bounds = (self.baseline, self.max_token_ratio, self.min_accuracy)
        return self.gates or self.against_raw or any(each is not None for each in bounds)


class Gates(Settings):
    complete_matrix: bool = True
    """Every cell has a row for every item."""
    no_errors: bool = False
    """No row has an execution error. Without this gate, such a row only counts against the claim."""
    exact_evidence: bool = True
    """Retrieved evidence, and any stored copy, is the source byte for byte."""
    no_oracle: bool = True
    """Retrieval ran only on the declared trigger."""
    raw_accuracy: float | None = Field(default=None, ge=0, le=1)
    """The least accuracy of every `raw` cell: the model can do the task when it sees everything."""


JUDGE_GATE = "judge_probes"
"""Every study with a judge has this gate, and no key turns it off."""
GATE_MEANINGS = {
    "complete_matrix": "every cell has a row for every item",
    "no_errors": "no row has an execution error",
    "exact_evidence": "whatever was retrieved is in the source, byte for byte",
    "no_oracle": "retrieval ran only on its declared trigger",
    "raw_accuracy": "the model is accurate enough on the whole text",
    JUDGE_GATE: "the judge passes its test on probes, which are replies whose verdict is known",
}


class Policy(Settings):
    phase: Literal["holdout"] = "holdout"
    """Only a holdout makes claims."""
    gates: Literal["all"] = "all"
    """Every declared gate must pass."""
    threshold: float = Field(default=0.05, gt=0, le=0.1)
    """The largest adjusted p that makes a claim, on a first holdout."""
    margin: Margin | None = added_later(None)
    """Test for no worse than `raw`, or else the first prompt or model, within this margin: 0.05 is five points."""
    weigh: Weigh = added_later("items")
    """What weighs the same in a comparison: `items`, for the average request, or `groups`, for the average document."""
    stop_early: bool = added_later(False)
    """Run the groups in a seeded random order, and end each comparison once it is decided or very unlikely to be."""


class Side(Settings):
    system: str | None = None
    model: str | None = None
    prompt: str | None = None
    budget: str | None = None


class Contrast(Settings):
    """A comparison as an experiment declares it. Axes that it does not name are held equal."""

    a: str | Side
    b: str | Side
    pool_families: bool = False
    margin: Margin | None = None

    def sides(self) -> list[Side]:
        return [Side(system=side) if isinstance(side, str) else side for side in (self.a, self.b)]

    def __str__(self) -> str:
        a, b = (" ".join(side.model_dump(exclude_none=True).values()) or "any" for side in self.sides())
        return f"of {a} against {b}"


class Supersedes(Settings):
    protocol: str
    reason: Annotated[str, Text.LITERAL] = Field(min_length=1)
    status: Literal["accepted", "rejected"]


class StudyConfig(Settings):
    name: str = Field(default="adhoc", pattern=r"^\w[\w.-]{0,63}$")
    """Names the protocol file, the study folder and the MLflow experiment. An experiment sets it."""
    phase: Phase = Phase.DEVELOPMENT
    """`development` or `holdout`. Only a holdout can make a claim, and the ledger records it."""
    comparisons: tuple[Contrast, ...] = ()
    """Pairs to test, as `{a: entroly, b: raw}`, with or without a `margin`. Unset, all that differ in one axis."""
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS)
    """Ask each item this often, each time with another sampling seed. Its score is the mean."""
    gates: Gates = Field(default_factory=Gates)
    policy: Policy = Field(default_factory=Policy)
    supersedes: Supersedes | None = None
    """The `protocol` (file or hash) that this one replaces, its `status` and the `reason`."""
    paths: Local[Paths] = Field(default_factory=Paths)
    tracking: Local[Tracking] = Field(default_factory=Tracking)
    run: Local[Run] = Field(default_factory=Run)
    regression: Local[Regression] = Field(default_factory=Regression)
