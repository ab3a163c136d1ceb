"""The largest sweep. It is told from the sweep's shape, since composing a cell takes a tenth of a second."""

import math
from collections.abc import Mapping

from recbench.core.errors import UsageError

MAX_CELLS = 5000
MAX_COMPARISONS = 70_000  # about what a protocol file can hold


def require_few_cells(sizes: Mapping[str, int]) -> None:
    """`sizes` has the number of values of each key."""
    cells = math.prod(sizes.values())
    if cells > MAX_CELLS:
        raise UsageError(f"The sweep has {cells} cells, over the limit of {MAX_CELLS}.", "Split it.")


def require_few_comparisons(sizes: Mapping[str, int], first_system: str | None) -> None:
    """For a study that declares none, and so compares the cells that differ in one axis. Seeds are pooled.

    `first_system` is the kind of the first cell's system.
    """
    by_axis: dict[str, int] = {}
    for key, size in sizes.items():
        axis = key.partition(".")[0]
        if axis != "seed":
            by_axis[axis] = by_axis.get(axis, 1) * size
    only_raw = first_system == "raw" and by_axis.get("system", 1) == 1
    not_compared = ("family", "budget") if only_raw else ("family",)
    neighbours = sum(size - 1 for axis, size in by_axis.items() if axis not in not_compared)
    pairs = math.prod(by_axis.values()) * neighbours // 2
    if pairs > MAX_COMPARISONS:
        raise UsageError(
            f"The sweep has {pairs} pairs of cells to compare, over the limit of {MAX_COMPARISONS}.",
            "Sweep fewer values, or name the pairs to test in `comparisons`.",
        )
