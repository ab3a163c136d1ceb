"""Writes the blind sheet that a person fills in, and reads the marks back."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from recbench.analysis.labels import SheetRow
from recbench.console import escape_controls
from recbench.core.errors import UsageError
from recbench.core.findings import Findings
from recbench.core.item import Conversation, Item
from recbench.data.readers.cells import as_text, as_verdict, is_missing
from recbench.data.readers.formats import read_table
from recbench.data.readers.table import MissingColumns, TableFile
from recbench.files import replacing, require_file
from recbench.formats.protocol import Protocol
from recbench.verify.rows import Items

SHEET_FILE = "sheet.xlsx"
_ID, _MARKS = "row id", ("reply 1 is right", "reply 2 is right")
_WIDTHS = {_ID: 18, "question": 50, "reference": 30, "reply 1": 50, _MARKS[0]: 10, "reply 2": 50, _MARKS[1]: 10}
_TITLE = "Mark each reply yes or no. Work from the top and skip nothing; you may stop anywhere."
_NO_REFERENCE = "(Left out, since it would tell the sides apart. Mark each reply on its merits.)"
_LONGEST_CELL = 16_000  # a cell holds 32,767 units of UTF-16, and a character may take two
_RECENT_MESSAGES = 4


def write_sheet(rows: Sequence[SheetRow], protocol: Protocol, folder: Path, code: Sequence[Path]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill

    about = _about_the_items(rows, protocol, folder, code)
    lines = [_cells({_ID: row.id, **about[row.asked.cell, row.asked.item], **_replies(row)}) for row in rows]
    columns = list(dict.fromkeys([*_WIDTHS, *(name for line in lines for name in line)]))
    sheet = (book := Workbook()).active
    sheet.append([_TITLE])
    wrapped, bold, yellow = Alignment(wrap_text=True, vertical="top"), Font(bold=True), PatternFill("solid", "FFF8DC")
    for number, line in enumerate([dict(zip(columns, columns, strict=True)), *lines], 2):
        for at, name in enumerate(columns, 1):
            cell = sheet.cell(number, at, line.get(name))
            cell.alignment = wrapped
            if name in line:  # it stays text, also if it looks like a formula and someone edits the cell
                cell.data_type, cell.quotePrefix = "s", True
            if number == 2:
                cell.font, sheet.column_dimensions[cell.column_letter].width = bold, _WIDTHS.get(name, 80)
            if name in _MARKS and name.removesuffix(" is right") in line:
                cell.fill = yellow
    sheet.freeze_panes = "A3"
    with replacing(folder / SHEET_FILE) as file:
        book.save(file)


def _replies(row: SheetRow) -> dict[str, str]:
    return {f"reply {at}": said.text or "(an empty reply)" for at, said in enumerate(row.replies.values(), 1)}


def _cells(texts: dict[str, str]) -> dict[str, str]:
    """A text that is too long for a cell goes on in further columns, so that none is cut."""
    cells = {}
    for name, text in texts.items():
        text = escape_controls(text.replace("\r\n", "\n")).translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})  # as XML needs
        column = name
        for part, start in enumerate(range(0, len(text), _LONGEST_CELL), 2):
            following, end = f"{name}, part {part}", start + _LONGEST_CELL
            notice = f"[It goes on in the column “{following}”.]\n" if end < len(text) else ""
            cells[column], column = notice + text[start:end], following
    return cells


def _about_the_items(
    rows: Sequence[SheetRow], protocol: Protocol, folder: Path, code: Sequence[Path]
) -> dict[tuple[str, str], dict[str, str]]:
    """The items are made again, since a row has only what its own side was sent, which would give that side away."""
    items, wanted = Items(protocol, folder, code, Findings()), {(row.asked.cell, row.asked.item) for row in rows}
    found: dict[tuple[str, str], dict[str, str]] = {}
    replies: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        replies[row.asked.item] += [said.text for said in row.replies.values()]
    for cell in (protocol.cell[name] for name in {name for name, _ in wanted}):
        if items.families[cell.family] is None:
            raise UsageError(f"The family {cell.family} is a plugin, whose items the sheet shows.", "Pass --code FILE.")
        rubric = protocol.families[cell.family].rubric or ""
        for item in items.of(cell, calibration=False):
            if (key := (cell.name, item.sha256)) in wanted:
                found.setdefault(key, _about(item, rubric, replies[item.sha256]))
    return found


def _about(item: Item, rubric: str, replies: Sequence[str]) -> dict[str, str]:
    question, context = item.input.question, item.input.context if rubric or not item.expected else ""
    if isinstance(item.input, Conversation):
        turns = [f"{each.role}: {each.text_with_calls}" for each in item.input.messages]
        question, context = "\n\n".join(turns[-_RECENT_MESSAGES:]), "\n\n".join(turns[:-_RECENT_MESSAGES])
        if len(context) > _LONGEST_CELL:  # whole histories would grow with the square of the turns
            kept = _LONGEST_CELL // 2 - 50
            context = f"{context[:kept]}\n[{len(context) - 2 * kept} characters are left out.]\n{context[-kept:]}"
    reference = "\nor: ".join(filter(None, item.targets))
    if isinstance(item.input, Conversation) and item.input.origin:  # the side that was recorded tends to repeat itself
        lines = item.expected.strip().splitlines()
        reference = _NO_REFERENCE if any(all(line in text for line in lines) for text in replies) else reference
    return {"question": question, "reference": reference, "rubric": rubric, "context": context}


def read_marks(path: Path, rows: Sequence[SheetRow]) -> dict[str, bool]:
    """Returns the marks by their replies' keys. A row is known by its id, so its place in the file does not matter."""
    require_file(path)
    columns, by_id = [(name,) for name in (_ID, *_MARKS)], {row.id: row for row in rows}
    marks: dict[str, bool] = {}
    try:
        for line in read_table(TableFile(path, required=columns, known=columns)):
            name, *texts = (as_text(line.values[each]).strip() for each in (_ID, *_MARKS))
            if not any(texts := ["" if is_missing(text) else text for text in texts]):
                continue
            if (row := by_id.get(name.casefold())) is None:
                cause = f"has the {_ID} {name[:40]!r}, which is not in the sheet of this study"
                raise line.error(cause, "Give the study that the sheet was written for, and leave its ids as they are.")
            for key, text in zip(row.replies, texts, strict=False):
                if text and (mark := as_verdict(text)) is None:
                    raise line.error(f"has the mark {text[:40]!r} for {row.id}", "Write yes or no, or leave it empty.")
                if text and marks.setdefault(key, bool(mark)) != mark:
                    raise line.error(f"repeats {row.id} with another mark", "Keep one of the two rows.")
    except MissingColumns as error:
        raise UsageError(str(error), "Give the sheet that `recbench label STUDY` wrote, with its header.") from None
    if not marks:
        fix = f"Write yes or no under “{_MARKS[0]}” and “{_MARKS[1]}”, and save it."
        raise UsageError(f"{path} has no marks.", fix)
    return marks
