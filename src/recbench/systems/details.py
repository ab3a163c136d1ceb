"""What a kind of system records about an item besides its calls, and what is derived from that on reading."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from recbench.core import JUDGE
from recbench.core.findings import Check
from recbench.core.item import Item
from recbench.core.messages import Request, Stop
from recbench.core.prompt import Prompt
from recbench.core.record import Record
from recbench.core.row import Row
from recbench.core.values import canonical_json, sha256_text
from recbench.formats.config import Budget
from recbench.formats.protocol import DIRECT, REFERENCE, Cell, FamilyPin, Protocol, SystemPin
from recbench.formats.study import Calibration, StoredStudy
from recbench.scorers.text import mentions

if TYPE_CHECKING:
    from recbench.systems.base import System

Figures = dict[str, Any]


class Setup(NamedTuple):
    """What holds for every item of one cell."""

    cell: Cell
    pin: SystemPin
    prompt: Prompt
    budget: Budget
    calibration: Calibration | None = None
    model_name: str = ""
    """The name of the model that answers, on its hub or server."""
    has_conversations: bool = False
    family: FamilyPin | None = None
    """None where no study is pinned, as for the bill of an export."""

    @classmethod
    def of(cls, protocol: Protocol, cell: Cell, calibration: Calibration | None = None) -> "Setup":
        pin = protocol.systems[cell.system]
        setup = cls(cell, pin, protocol.prompt(cell), protocol.budgets[cell.budget], calibration)
        model, family = protocol.models.get(setup.model), protocol.families[cell.family]
        name = model.name if model else ""
        return setup._replace(model_name=name, has_conversations=family.has_conversations, family=family)

    @property
    def model(self) -> str:
        """The label of the model that answers."""
        return self.calibration.chosen if self.calibration else self.cell.candidates[0]

    @property
    def has_literal_answers(self) -> bool:
        """False where an answer is prose or JSON, whose own words nobody could expect in the context."""
        return self.family is None or self.family.checker not in (JUDGE, "json")

    def as_sent(self, request: Request, group: str, repeat: int) -> Request:
        """Gives a system's request the sampling seed of its repeat and, if it stands for the turn, of its group."""
        sent = request.in_repeat(repeat)
        offset = self.seed_of(group, is_written_by_system=request.context is None)
        return replace(sent, repeat=sent.repeat + offset) if offset else sent

    def seed_of(self, group: str, *, is_written_by_system: bool) -> int:
        """Many conversations open alike. If they shared a call, one sample would count as many groups' evidence."""
        is_the_turn = self.has_conversations and (self.pin.behaviour.writes_all_requests or not is_written_by_system)
        return int(sha256_text(group)[:7], 16) if is_the_turn else 0

    def for_calibrating(self, model: str) -> "Setup":
        """A candidate model is measured with the reference system, whatever the cell's own is."""
        pin = self.pin.model_copy(update={"settings": {"kind": REFERENCE}, "behaviour": DIRECT, "code_sha256": None})
        cell = self.cell.model_copy(update={"candidates": (model,)})
        return Setup(cell, pin, self.prompt, self.budget, family=self.family)


class Cause(NamedTuple):
    """A reason why an answer can be wrong."""

    label: str
    meaning: str


@dataclass(frozen=True)
class Table:
    """It holds plain text, which the terminal, Markdown and HTML each escape in their own way."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    is_minor: bool = False
    """A minor table is left out of the Markdown summary."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """The meanings of its columns."""

    def __post_init__(self) -> None:
        """A plugin may give numbers."""
        object.__setattr__(self, "columns", list(map(str, self.columns)))
        object.__setattr__(self, "rows", [list(map(str, row)) for row in self.rows])


class Flag(NamedTuple):
    """Something that a reader should know of a cell before trusting its figures."""

    cell: str
    what: str
    items: int | None = None
    """The number of items on which it happened. None if it is said of the cell as a whole."""
    advice: str = ""
    spans_cells: bool = False
    """True if it is about several cells of the system, of which `cell` is one."""


class Totals:
    """The sums of what the rows of one cell count."""

    def __init__(self, setup: Setup, system: "type[System]") -> None:
        self.setup, self.system, self.details = setup, system, system.details_class(setup)
        self.rows = 0
        self.sums: defaultdict[str, Any] = defaultdict(int)
        self._counted: Counter[str] = Counter()

    def add(self, counts: Figures) -> None:
        self.rows += 1
        for name, value in counts.items():
            if value is not None:
                self.sums[name] += value
                self._counted[name] += 1

    def means(self) -> Figures:
        """Each mean is over the rows that have that figure."""
        return {name: self.sums[name] / count for name, count in self._counted.items()}


class Details(Record):
    """A subclass's fields are stored in each row of its system, beside the row's own keys.

    All that its methods give is derived again whenever a study is read, so it may grow without a new format.
    """

    CAUSES: ClassVar[dict[str, Cause]] = {"wrong_answer": Cause("wrong answer", "The system gave another answer.")}
    """The causes that `causes` may name, besides those which any system can have. One must fit every miss."""

    def check(self, row: Row, item: Item, setup: Setup, check: Check) -> None:
        """Tells the verifier where these details do not fit the row and its item."""

    def to_replay(self, is_whole: bool) -> Figures:
        """Returns what replay must find again. `is_whole` is false where the item did not run to its end."""
        return self.plain() if is_whole else {}

    def figures(self, row: Row, setup: Setup) -> Figures:
        """Returns further columns for the row."""
        return {}

    def counts(self, row: Row, setup: Setup) -> Figures:
        """Returns the numbers that are summed over the cell. A sum above 0 fails the gate of the same name, if any."""
        values = dict(self) | self.figures(row, setup)
        return {name: value for name, value in values.items() if isinstance(value, int | float)}

    def causes(self, row: Row, setup: Setup) -> Iterator[str]:
        """Yields each cause that fits a wrong answer, the closest first."""
        if is_badly_formatted(row, setup):
            yield "bad_format"
        yield "wrong_answer"

    def notes(self, row: Row) -> Iterator[tuple[str, str]]:
        """Yields a title and a text for each thing that the report should show after the row's calls."""
        yield from ((name, canonical_json(value)) for name, value in self.plain().items())

    @classmethod
    def summary(cls, totals: Totals) -> Figures:
        """Returns further figures for a cell's summary."""
        return totals.means()

    @classmethod
    def tables(cls, study: StoredStudy, cells: Sequence[Totals]) -> list[Table]:
        """Returns the report's tables for the cells that have this method."""
        summaries = {each.setup.cell.name: each.details.summary(each) for each in cells}
        names = list(dict.fromkeys(name for figures in summaries.values() for name in figures))
        rows = [[cell, *(shown(own.get(name), ".4g") for name in names)] for cell, own in summaries.items()]
        return [Table("The systems' own figures", ["cell", *names], rows)] if names else []

    @classmethod
    def flags(cls, cells: Sequence[Totals]) -> Iterator[Flag]:
        yield from ()

    @classmethod
    def study_figures(cls, study: StoredStudy) -> Figures:
        """Returns further keys for `study.json`."""
        return {}


def is_badly_formatted(row: Row, setup: Setup) -> bool:
    """True if a wrong reply is empty, is cut off, or has the answer in a form that does not count."""
    answer = setup.prompt.final_answer(row.message.text_with_calls)
    is_cut = any(call.stop is Stop.LENGTH for call in row.calls[-1:])
    return is_cut or not answer.strip() or any(mentions(answer, target) for target in row.targets)


def shown(value: float | None, form: str = ".0f") -> str:
    """Writes a figure for a table."""
    return "-" if value is None else format(value, form)
