"""Says why a reply was scored as wrong."""

from recbench.checkers.text import mentions
from recbench.components import PLUGIN
from recbench.core.messages import Stop
from recbench.families.base import Family
from recbench.formats.protocol import FamilyPin
from recbench.formats.rows import Cause, Row
from recbench.formats.study import Study
from recbench.recovery.trigger import RETRIEVE
from recbench.report import terms
from recbench.report.tables import CAUSES, cause_of


def label_of_miss(study: Study, row: Row) -> str:
    if 0 < row.score < 1 and row.cause is not Cause.TOKEN_LIMIT:
        return f"score {row.score:.2f}"
    return CAUSES[cause_of(study, row.system, row.cause)] if row.cause else "wrong"


def why_wrong(study: Study, row: Row) -> str:
    if row.error:
        return f"It failed, and counts as wrong: {row.error}"
    if row.cause is Cause.BAD_FORMAT:
        return _about_the_format(row)
    if 0 < row.score < 1 and row.cause is not Cause.TOKEN_LIMIT:
        return "The checker gave partial credit."
    return terms.CAUSES[cause_of(study, row.system, row.cause)] if row.cause else ""


def checker_note(pin: FamilyPin) -> str:
    if pin.checker_sha256 or pin.kind == PLUGIN:
        return "Scored by the study's own code."
    kind = Family.from_pin(pin, {}).checker_kind()
    return f"Scored by the checker {kind}, version {pin.checker_version}: {terms.CHECKERS[kind]}."


def _about_the_format(row: Row) -> str:
    last = row.calls[-1] if row.calls else None
    if last and last.tool_error:
        return f"The model's tool call could not be run: {last.tool_error}"
    if not row.reply.strip():
        return "The reply is empty."
    if any(mentions(row.reply, target) for target in (row.expected, *row.accepted)):
        return "The reply contains the answer, in a form that the checker does not accept."
    if last and last.stop is Stop.LENGTH:
        return "The reply was cut off at model.max_new_tokens."
    if mentions(row.reply, RETRIEVE):
        return f"The reply has {RETRIEVE} among other words. Only that word alone asks for retrieval."
    return terms.CAUSES[Cause.BAD_FORMAT]
