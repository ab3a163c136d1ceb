"""Words the step after a pick: the command that confirms it, or how to get a holdout for that."""

import contextlib
import io
import shlex
from collections.abc import Sequence

from recbench.config.confirm.holdout import Holdout
from recbench.config.confirm.overrides import Overrides
from recbench.config.credentials import concealer_of
from recbench.config.shorthands.arguments import Argument, value_options
from recbench.config.sweep import Sweep
from recbench.core.errors import RecbenchError
from recbench.core.secrets.redaction import redact
from recbench.engine.run import Plan
from recbench.formats.study import Study
from recbench.report.answer import NextStep
from recbench.report.pick import Pick
from recbench.report.subject import data_of
from recbench.stats.sizing import USUAL_AGAINST

_NEW_FILE = "NEW_FILE"
_SECRET = "YOUR_VALUE"
_LOW_CHANCE = 0.75


def next_step(sweep: Sweep, plan: Plan, program: Sequence[str], study: Study, pick: Pick) -> NextStep:
    """`program` is what stands before the overrides in the command."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # the notices about the files and the config came with the run
            holdout = Holdout(plan, study.protocol, pick)
            arguments = Overrides(sweep, plan, pick, holdout).make()
    except RecbenchError as error:
        sides = f"{pick.match.arm.name} and {pick.match.rival.name}"
        return NextStep(f"To confirm it, run {sides} alone with phase=holdout. No command was made for that: {error}")
    if holdout.items.used_by or not holdout.items.count:
        advice, remarks = _without_a_holdout(study, holdout)
        arguments = _for_a_new_file(arguments)
    else:
        advice, remarks = _with_a_holdout(pick, holdout)
    shown = [each._replace(text=_SECRET) if _has_a_credential(each, sweep) else each for each in arguments]
    if shown != arguments:
        remarks.append(f"{_SECRET} stands for a value with a credential, which is never printed.")
    return NextStep(advice, redact(" ".join(_for_the_shell(str(word)) for word in (*program, *shown))), remarks)


def _for_the_shell(word: str) -> str:
    """Hydra's own quotes are easier to read inside double ones, where the shell then finds nothing to expand."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def _with_a_holdout(pick: Pick, holdout: Holdout) -> tuple[str, list[str]]:
    wider = holdout.wider_margin()
    if shortfall := holdout.shortfall():
        fix = f"Add data, or raise the margin to {wider:g}," if wider else "Add data"
        return f"The holdout is too small to confirm it: {shortfall}. {fix} before you run:", []
    if holdout.stops_early:
        remarks = [f"That runs up to {holdout.size}, and stops as soon as the answer is known."]
    else:
        remarks = [f"That runs {holdout.size}."]
    chance, chance_with_lead = holdout.chance(lead=0.0), holdout.chance(pick.match.lead)
    if pick.margin and chance < _LOW_CHANCE:
        equal = f"Equally good systems that disagree on {2 * USUAL_AGAINST:.0%} of {holdout.unit}"
        remarks.append(f"{equal} get a claim with a chance of about {chance:.0%}.")
        if pick.match.lead > 0:
            remarks.append(f"If the pick's lead is real, that chance is about {chance_with_lead:.0%}.")
        if wider:
            remarks.append(f"A margin of {wider:g} gives equal systems 80%. Choose now, since a holdout is used once.")
    elif not pick.margin and chance_with_lead < _LOW_CHANCE:
        remarks.append(f"Even if this lead is real, the chance of a claim is only about {chance_with_lead:.0%}.")
    return "Confirm it on the holdout:", remarks


def _without_a_holdout(study: Study, holdout: Holdout) -> tuple[str, list[str]]:
    then = f"Put rows or records that no study has used in {_NEW_FILE}, and run:"
    if opened := [entry for entry in holdout.items.used_by if entry.event == "opened"]:
        return f"The holdout of {data_of(study)} was used by {opened[0].stem}. {then}", []
    if not holdout.items.count:
        return f"No row of {data_of(study)} is marked for the holdout. {then}", []
    remark = "To set a holdout aside, give a file a split column, or pass family.holdout_share=0.5 from its first run."
    return f"No holdout was set aside in {data_of(study)}, and development has used its rows. {then}", [remark]


def _for_a_new_file(arguments: list[Argument]) -> list[Argument]:
    """It needs no share of its own for development, and has another size."""
    dropped = ("family.path", "family.n", "family.holdout_share")
    kept = [each for each in arguments if each.key not in dropped or each.text == "null"]
    return [*kept, Argument("", "family.path", _NEW_FILE)]


def _has_a_credential(argument: Argument, sweep: Sweep) -> bool:
    if argument.text is None or argument.key.startswith("prompt"):
        return False
    if sweep.grid.choices(argument.key) and not argument.is_mapping:
        return False
    concealer = concealer_of(next(sweep.points(sweep.grid.options)).tree, is_resolved=False)
    name = argument.key.rpartition(".")[2]
    values = [option.value for option in value_options(argument, sweep.catalog)]
    return any(concealer.conceal(name, value) != value for value in values)
