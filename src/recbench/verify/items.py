"""Regenerates a study's items. A user's code runs only if it was passed, and has the pinned digest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from recbench.components import code_sha256
from recbench.core.errors import UsageError
from recbench.core.item import Item
from recbench.families.base import Family, cell_items
from recbench.families.order import items_of_rows
from recbench.formats.protocol import Cell, FamilyPin, Protocol
from recbench.formats.sources import StoredSource, source_file
from recbench.verify.findings import Findings


class Items:
    def __init__(self, protocol: Protocol, folder: Path, code: Sequence[Path], findings: Findings) -> None:
        self._protocol, self._folder, self._findings = protocol, folder, findings
        self._code = {code_sha256(path): path for path in code}
        self.families = {label: self._family(label, pin) for label, pin in protocol.families.items()}
        """None where the family cannot be rebuilt."""
        self._group_sizes: dict[tuple[str, int], Counter[int]] = {}

    def can_judge(self, label: str) -> bool:
        checker = self._protocol.families[label].checker_sha256
        return self.families[label] is not None and (checker is None or checker in self._code)

    def of(self, cell: Cell, *, calibration: bool) -> Iterator[Item]:
        """Ends early where items cannot be made. The reason is in the findings."""
        if family := self.families[cell.family]:
            try:
                yield from cell_items(family, self._protocol, cell, self._folder, calibration=calibration)
            except (UsageError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
                self._findings.fail(f"family {cell.family}", "items", f"cannot be made from its source ({error})")
                self.families[cell.family] = None

    def of_rows(self, cell: Cell) -> Iterator[tuple[Item, int]]:
        """The item and the repeat of each of the cell's rows, if it runs to its end."""
        return items_of_rows(self._protocol, self.of(cell, calibration=False))

    def group_sizes(self, cell: Cell) -> Counter[int]:
        """By each group's rank. Empty where the items cannot be made."""
        key = (cell.family, cell.seed)
        if key not in self._group_sizes:
            ranks = (self._protocol.group_rank(item.group_name) for item in self.of(cell, calibration=False))
            self._group_sizes[key] = Counter(ranks)
        return self._group_sizes[key]

    def _family(self, label: str, pin: FamilyPin) -> Family | None:
        where, findings = f"family {label}", self._findings
        local = {
            "plugin": self._code.get(pin.code_sha256 or ""),
            "checker_file": self._code.get(pin.checker_sha256 or ""),
        }
        if pin.kind == "plugin" and pin.code_sha256 and not local["plugin"]:
            findings.missing_code.append(
                f"the items, prompts, scores and causes of {label}, "
                f"a family whose code has the digest {pin.code_sha256[:12]}"
            )
            return None
        if pin.checker_sha256 and not local["checker_file"]:
            findings.missing_code.append(
                f"the scores of {label}, whose checker has the digest {pin.checker_sha256[:12]}"
            )
        try:
            family = Family.from_pin(pin, local)
        except UsageError as error:
            findings.fail(where, "settings", str(error))
            return None
        computed = {"version": family.VERSION, "n": family.n, "limitations": family.limitations()}
        findings.expect(where, pin.plain(), computed)
        if pin.source_sha256:
            path = source_file(self._folder, pin.source_sha256)
            genuine = _source_digest(path) == pin.source_sha256
            if not findings.require(genuine, where, "source_sha256", f"sources/{path.name} is missing or changed"):
                return None
        return family


def _source_digest(path: Path) -> str | None:
    try:
        return StoredSource(path).sha256()
    except UsageError:
        return None
