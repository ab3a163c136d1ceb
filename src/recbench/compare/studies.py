"""Results from the cells of one of our own studies."""

from pathlib import Path

from recbench.compare.content import content_of
from recbench.compare.options import Options, Side
from recbench.compare.results import Result, ResultSet, group_values
from recbench.core.errors import UsageError, nearest
from recbench.formats.reading import read_rows, read_study
from recbench.formats.rows import Row
from recbench.verify.study import verify_study


def read_cells(path: Path, wanted: str | None, side: Side, options: Options) -> ResultSet:
    if (findings := verify_study(path)).failure_count:
        raise UsageError(f"{path} is not intact.", findings.pointer)
    study = read_study(path)
    if study.protocol.stops_early:
        raise UsageError(
            f"{path} ran with policy.stop_early, so the items that its cells hold depend on their results.",
            "Read its own comparisons with `recbench report`, or run it again without policy.stop_early.",
        )
    names = [cell.name for cell in study.protocol.cells]
    # Any words of a cell's name select it, so `raw model=x` takes that model in every family.
    chosen = (
        {wanted} if wanted in names else {each for each in names if set((wanted or "").split()) <= set(each.split())}
    )
    listing = f"Pick one as STUDY:CELL. The cells are: {'; '.join(names[:20])}."
    if not chosen:
        raise UsageError(f"{path} has no cell {wanted!r}.", nearest(str(wanted), names) or listing)
    results = [_result(row, options) for row in read_rows(path) if row.cell in chosen]
    notes = [
        f"The questions of {label} in {path} were declared independent, so the result holds for these documents only."
        for label, pin in study.protocol.families.items()
        if pin.settings.get("independent_questions")
    ]
    return ResultSet(side.argument, "study", results, default_score="score", duplicates_fix=listing, notes=notes)


def _result(row: Row, options: Options) -> Result:
    return Result(
        id=row.item_id,
        scores={"score": str(row.score), "correct": str(row.correct)},
        content=content_of(row.question, [row.expected], item_sha256=row.item_sha256, question=row.question),
        groups=group_values({**row.labels, "group": row.group}, options.group_fields),
        repeat=str(row.repeat),
        errored=row.error is not None,
    )
