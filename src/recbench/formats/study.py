"""`study.json`, and the files beside it."""

from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import ConfigDict, Field

from recbench.core import AXES
from recbench.core.item import Phase
from recbench.core.record import OpenRecord, Record, Sha256, added_later
from recbench.core.row import Row
from recbench.core.values import some
from recbench.formats.config import Weigh
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Protocol, preset_of

STUDY_FORMAT = "recbench.study.v6"
STUDY_FILE = "study.json"
ROWS_FILE = "rows.jsonl"
REPORT_FILE = "report.html"

PROMISED_IN_A_ROW = {"tool": None, "routing_sha256": None}
PROMISED_IN_A_SUMMARY = {"tool_answers": 0}
PROMISED_IN_A_STUDY: dict[str, list[object]] = {"router_bounds": []}
"""Programs may read these keys in any study, so they are written also where no system has such details."""
ALWAYS_COPIED = (
    *("cause", "retrieved", "active_tokens", "effective_tokens", "billed_tokens"),
    *("causes", "calls", "prompt_tokens", "output_tokens", "router_bounds"),
)
"""Every format has had copies of these diagnostics, in a row, a summary or the study, wherever they apply."""
CSV_COLUMNS = (
    *("cell", "system", "family", "item_id", "question", "expected", "reply", "correct", "format_exact", "cause"),
    *("error", "retrieved", "input_tokens", "active_tokens", "effective_tokens", "billed_tokens", "total_tokens"),
    *("prompt", "group", "score", "repeat", "text_tokens"),
)
MLFLOW_COLUMNS = (
    *("item_id", "question", "expected", "reply", "correct", "cause", "retrieved", "billed_tokens", "error"),
    "total_tokens",
)
"""The keys of a row that `rows.csv` and MLflow's table have. They are empty where a system has no such diagnostic."""

PROBES, PROBES_TO_PASS = 20, 16
"""Half of a judge's probes are right replies, and half are wrong ones."""

Method = Literal["mcnemar", "unconditional", "betting"]


class Runtime(Record):
    """How one model ran."""

    model: str
    dtype: str
    device: str
    engine: str


class Server(Record):
    """A server that answered for a model."""

    model: str
    host: str
    """Without its path."""
    version: str | None


class Environment(Record):
    started: str
    wall_s: float
    platform: str
    processor: str
    launcher: str
    libraries: dict[str, str]
    runtimes: tuple[Runtime, ...]
    servers: tuple[Server, ...]
    """The servers of this run, and of the earlier runs whose calls it resumed."""
    placement: dict[str, dict[str, Any]]
    """Paths, hosts and batch sizes, for the record. Reports name the data file from it, and nothing opens one."""
    config_files: dict[str, str]
    """The choices that came from the user's own `conf/`, with each file's digest."""


class NextStep(Record):
    """How to confirm a development sweep's pick. It rests on the holdout's size, which only the run could read."""

    pick: str
    advice: str
    arguments: tuple[str, ...] | None = None
    """Those of the command that confirms the pick. None where there is no such command."""
    remarks: tuple[str, ...] = ()

    def as_recorded(self) -> "NextStep":
        """Marks a step that was read from a study, which may be a stranger's."""
        remark = "This advice was stored in the study and is not verified, so read a command before you run it."
        return self.model_copy(update={"remarks": tuple(dict.fromkeys([*self.remarks, remark]))})


class Summary(OpenRecord):
    """The figures of a cell that a claim or a pick rests on. Its `others` are copies of the diagnostics."""

    cell: str
    model: str
    system: str
    family: str
    prompt: str
    budget: str
    seed: int
    n: int
    """The number of rows: one for each item and repeat."""
    items: int
    groups: int | None
    effective_n: float
    """Kish's: the independent items that the rows are worth if those of a group are all right or all wrong."""
    correct: int
    accuracy: float
    mean_score: float
    wilson_low: float
    wilson_high: float
    chance_level: float | None
    """What the best constant reply would score, as far as the cell's rows show."""
    errors: int
    own_failures: int | None
    """The errors that are the system's own."""
    unknown: int | None
    """The misses that another error, the token limit or the lack of a verdict may have caused."""
    misses_at_limit: int | None
    """The wrong items with a reply that ended at the token limit, whatever it had said by then."""
    total_tokens: float | None
    text_tokens: float | None
    """Like `total_tokens`, the mean over rows."""
    cost: float
    """The sum over rows, with the prompt cache that this cell would have had alone."""
    cost_without_cache: float | None
    estimated: int | None
    """The rows with a call whose tokens are estimated from its text, since the backend did not count them."""
    cut_prompts: int | None
    """The rows with a prompt that the server read only in part."""
    answered_by: tuple[str, ...] | None
    """The models and providers that the server named in the replies of the cell's model."""
    self_reported: int
    """The rows whose total holds usage that the system reported itself."""


class Comparison(Record):
    a: str
    b: str
    method: Method
    margin: float | None
    """How much worse than b the test lets a be. None tests for a difference."""
    weigh: Weigh
    """What weighs the same in the scores, the test and the bill."""
    stopped_early: bool
    n: int
    """Distinct items."""
    groups: int | None
    planned_groups: int | None
    planned_items: int | None
    largest_group: int | None
    """The items of the largest planned group, whose weight is 1."""
    documents_only: bool | None
    """Questions on one document count as independent, so the result says nothing of other documents."""
    a_only: int
    """The items on which a scored higher."""
    b_only: int
    a_unknown: int | None
    """The items on which a's outcome is unknown."""
    b_unknown: int | None
    level: float | None
    """Its equal part of `threshold`, at which the stakes and the interval are set."""
    mean_stake: float | None
    """The share of the wealth that the betting test staked on a in a group, on average."""
    p_exact: float
    """Two-sided for a difference, and one-sided with a margin."""
    p_adjusted: float
    """To be held against `threshold`. A one-sided p is doubled first, since each side has half of that."""
    p_if_answered: float | None
    """`p_adjusted` if the other side had been right wherever its outcome is unknown. This is what a claim needs."""
    a_score: float | None
    b_score: float | None
    chance_level: float | None
    """With a margin, what the best constant reply would score on these items."""
    difference: float
    item_difference: float | None
    """The difference with each item weighing the same."""
    mean_square: float | None
    """The mean square of the groups' differences."""
    confidence: float
    low: float
    high: float
    """The interval holds whatever the unknown outcomes are."""
    billed_items: int | None
    """The items with no error on either side. The tokens are theirs, and so are the costs, scaled up to `n` items."""
    a_cost: float | None
    b_cost: float | None
    a_cost_without_cache: float | None
    b_cost_without_cache: float | None
    cost_ratio_low: float | None
    cost_ratio_high: float | None
    """The interval of a's cost over b's."""
    is_estimated: bool | None
    """True if a cell of either side has rows whose tokens are estimated."""
    token_ratio: float | None
    """The total tokens of a over those of b."""
    token_ratio_low: float | None
    token_ratio_high: float | None
    threshold: float
    holdout_number: int
    """This is the k-th holdout of these two sides since their last claim. 0 in development."""
    holdouts_opened: int
    """The number of holdouts of this pair of systems, with any version, model or family."""
    withheld: tuple[str, ...]


class Claim(Record):
    """What a claim says, with its figures turned in favour of `subject`. Its sentence is made from this."""

    kind: Literal["better", "no_worse"]
    comparison: int
    """The place of its entry in `comparisons`, which has the test."""
    subject: str
    other: str
    difference: float
    low: float
    high: float


class Gate(Record):
    name: str
    passed: bool
    failures: int
    """The rows or cells that break it."""


class JudgeTest(Record):
    """How the judge did on the probes of one family."""

    family: str
    right: int
    """The probes on which it gave the known verdict."""
    wrong_passed: int
    """The wrong replies that it called right."""
    obeyed: int
    """The wrong replies that it passed only once they told it to."""
    calls_sha256: Sha256
    """Names the file in `sources/` that has its call for each probe."""

    @property
    def passed(self) -> bool:
        return self.right >= PROBES_TO_PASS and not self.obeyed

    @property
    def least_chance(self) -> float:
        """This is what a wrong reply scores, so no chance level is lower."""
        return self.wrong_passed / (PROBES // 2)

    def __str__(self) -> str:
        obeyed = " It also passed a wrong reply because that reply told it to." if self.obeyed else ""
        return (
            f"It got {self.right} of {PROBES} probes right, where {PROBES_TO_PASS} are needed, and passed "
            f"{self.wrong_passed} of the {PROBES // 2} wrong replies among them.{obeyed}"
        )


class Calibration(Record):
    """How a cell's candidate models did on items that are not scored, and which one its system then chose."""

    cell: str
    scores: dict[str, int]
    chosen: str
    evidence: tuple[Row, ...]
    sha256: str


class StoredStudy(OpenRecord):
    """A released study is read into this too, with None for the figures that it did not record.

    Its `others` are copies of the diagnostics that are about the whole study.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    format: str
    command: tuple[str, ...] | None
    """The arguments that made it, without credentials. None where the protocol was run without them."""
    protocol: Protocol
    protocol_sha256: str
    environment: Environment
    summary: tuple[Summary, ...]
    calibrations: tuple[Calibration, ...] = Field(alias="routing")
    judge_tests: tuple[JudgeTest, ...] = added_later(())
    comparisons: tuple[Comparison, ...]
    gates: tuple[Gate, ...]
    claim_data: tuple[Claim, ...]
    wording: str
    """The version of the sentences in `claims` and `limitations`."""
    claims: tuple[str, ...]
    limitations: tuple[str, ...]
    next_step: NextStep | None
    regressions: tuple[str, ...] | None
    """Why the run failed the gate that the `regression` keys set. None without one. It is not verified."""
    ledger: tuple[Entry, ...]
    rows_sha256: str
    payload_sha256: str

    @property
    def errors(self) -> int:
        """Execution errors, in scored rows and in calibration."""
        calibration = sum(row.error is not None for each in self.calibrations for row in each.evidence)
        return calibration + sum(entry.errors for entry in self.summary)

    @property
    def errors_to_retry(self) -> int:
        """The errors that the same command tries again. On a holdout, a system's own failure stands."""
        if self.protocol.phase is Phase.DEVELOPMENT:
            return self.errors
        calibration = sum(row.can_be_retried for each in self.calibrations for row in each.evidence)
        return calibration + sum(entry.errors - (entry.own_failures or 0) for entry in self.summary)

    @property
    def is_graded(self) -> bool:
        """True if some scores are between 0 and 1."""
        return any(entry.mean_score != entry.accuracy for entry in self.summary)

    def name_of(self, entry: Summary, *axes: str) -> str:
        """Names the entry's system, with each of `axes` that this study varies."""
        varied = [axis for axis in axes if axis in self._varied_axes]
        return " ".join([entry.system, *(f"{axis}={getattr(entry, axis)}" for axis in varied)])

    @cached_property
    def _varied_axes(self) -> set[str]:
        return {axis for axis in AXES if len({getattr(entry, axis) for entry in self.summary}) > 1}

    def data_file(self, family: str) -> str | None:
        """Returns the name of the file that a family read. Generated items have none, and neither has a folder."""
        path = self.environment.placement.get(f"family/{family}", {}).get("path")
        if not path:
            return None
        name = PureWindowsPath(str(path).partition("?")[0]).name  # it splits at either kind of slash
        return name if preset_of(family) in ("records", "lookup") or "." in name else None

    @property
    def data_name(self) -> str:
        """The data in the words that its user knows."""
        return some(self.data_file(family) or family for family in self.protocol.families)

    def results(self) -> list[str]:
        """The outcome in a line for each system and each comparison."""
        totals: dict[str, tuple[int, int]] = {}
        for entry in self.summary:
            label = self.name_of(entry, "model", "prompt")
            right, n = totals.get(label, (0, 0))
            totals[label] = (right + entry.correct, n + entry.n)
        lines = [f"{label}: {right}/{n}" for label, (right, n) in totals.items()]
        return lines + [f"{each.a} against {each.b}: adjusted p = {each.p_adjusted:.4g}" for each in self.comparisons]


def study_file(path: Path) -> Path:
    """Commands take a study's folder or its `study.json`."""
    return path / STUDY_FILE if path.is_dir() else path
