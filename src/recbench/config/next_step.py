"""The command that a study stores, and the step after its pick: how to confirm it, or how to get a holdout."""

import re
from collections.abc import Sequence

from recbench.analysis.pick import Pick, without_a_command
from recbench.analysis.sizing import USUAL_AGAINST
from recbench.config.arguments import Argument, keys_of, split_argument, value_options
from recbench.config.catalog import Catalog
from recbench.config.composer import concealer_of
from recbench.config.confirm import LOW_CHANCE, chance_of_a_claim, holdout_for
from recbench.config.sweep import Sweep
from recbench.console import collected_notices
from recbench.core.concealing import Concealer
from recbench.core.secrets import redact
from recbench.core.settings import PASSED_ON
from recbench.engine.preview import Preview
from recbench.engine.run import Plan
from recbench.formats.ledger import Entry
from recbench.formats.study import NextStep, StoredStudy
from recbench.formats.wording import new_items_advice
from recbench.report.tracking import without_credentials

_SECRET = "YOUR_VALUE"
_PLAIN_VALUE = re.compile(r"[\w.,/:-]*|\$\{oc\.env:\w+\}")


def command_of(sweep: Sweep) -> tuple[str, ...]:
    """Returns the arguments that compose this sweep, without credentials."""
    return _command(sweep, sweep.grid.arguments)


def with_overrides(command: Sequence[str], overrides: Sequence[str]) -> tuple[str, ...]:
    """Adds the overrides of a rerun to a stored command, in place of those with the same keys.

    The only config groups that a rerun takes are Hydra's own, such as `hydra/launcher`.
    """
    added = [split_argument(each, Catalog()) for each in overrides]
    concealer, keys = Concealer(is_resolved=False), {each.key for each in added}
    kept = [word for word in command if word.lstrip("+~").partition("=")[0] not in keys]
    return (*kept, *(str(each if "/" in each.key else _concealed(each, concealer, Catalog())) for each in added))


def next_step(sweep: Sweep, plan: Plan, study: StoredStudy, pick: Pick) -> NextStep:
    """Says how to confirm the pick of the study that `sweep` and `plan` gave."""
    try:
        with collected_notices():  # the notices about the files and the config came with the run
            holdout = holdout_for(sweep, plan, study.protocol, pick)
    except Exception as error:  # it runs the user's own family too, and must not fail a study that is complete
        return without_a_command(pick, redact(f"That command could not be prepared: {error}"))
    if holdout.preview.overlapping:
        advice, *remarks = _without_a_holdout(study, holdout.preview.overlapping)
        return NextStep(pick=pick.name, advice=advice, remarks=tuple(remarks))
    advice, remarks = _about_the_chances(pick, holdout.preview)
    if len(holdout.preview.protocol.families) < len(study.protocol.families):
        remarks.append("It takes the first value of each swept family setting, since the others repeat the same data.")
    command = _command(sweep, holdout.arguments)
    if any(word.endswith(f"={_SECRET}") for word in command):
        remarks.append(f"{_SECRET} stands for a value that may have a credential, which is never printed.")
    return NextStep(pick=pick.name, advice=advice, arguments=command, remarks=tuple(remarks))


def _without_a_holdout(study: StoredStudy, used_by: Sequence[Entry]) -> list[str]:
    then = "Then run this sweep again, and it prints the command."
    if opened := [entry for entry in used_by if entry.event == "opened"]:
        fix = f"For another, {new_items_advice(study.protocol)}. {then}"
        return [f"The holdout of {study.data_name} was used by {opened[0].stem}.", fix]
    families = study.protocol.families.values()
    if all(pin.kind == "records" and not pin.settings.get("holdout_share") for pin in families):
        fix = (
            "To set one aside, add a column `split` that says `development` for these rows and `holdout` for unused "
            "ones. Or start with a file of unused rows, and pass family.holdout_share=0.75."
        )
    else:
        fix = f"To get one, {new_items_advice(study.protocol)}."
    return [f"{study.data_name} has no holdout, since development has used its rows.", fix, then]


def _about_the_chances(pick: Pick, preview: Preview) -> tuple[str, list[str]]:
    """Returns the sentence before the command, and the lines after it."""
    [prospect] = preview.prospects
    if shortfall := prospect.shortfall():
        if pick.margin is None:
            return f"The holdout is {shortfall}. Add data before you run:", []
        fix = "So this command is refused until you add data, or put in a wider margin that you can accept:"
        return f"The holdout is {shortfall}. {fix}", prospect.remedies()
    if preview.protocol.stops_early:
        remarks = [f"That runs up to {prospect.size}, and stops as soon as the answer is known."]
    elif preview.protocol.judge:
        remarks = [f"That runs {prospect.size} with no early stop, so that a person has rows to check the judge on."]
    else:
        remarks = [f"That runs {prospect.size}."]
    if_equal, as_seen = chance_of_a_claim(prospect, lead=0.0), chance_of_a_claim(prospect, pick.match.lead)
    is_short_for_equals = pick.margin is not None and if_equal < LOW_CHANCE
    if is_short_for_equals:
        equal = f"Equally good systems that disagree on {2 * USUAL_AGAINST:.0%} of {prospect.unit}"
        remarks.append(f"{equal} get a claim with a chance of about {if_equal:.0%}.")
    if pick.match.lead and (is_short_for_equals or as_seen < LOW_CHANCE):
        seen = "lead" if pick.match.lead > 0 else "loss"
        remarks.append(f"If the pick's {seen} is real, the chance of a claim is about {as_seen:.0%}.")
    if is_short_for_equals and (wider := prospect.wider_margin()):
        remarks.append(f"Changing its margin to {wider:g} gives equal systems 80%. Choose now: a holdout is used once.")
    if as_seen < 0.5:
        return "A claim on the holdout is unlikely, so read on before you confirm it with:", remarks
    return "Confirm it on the holdout:", remarks


def _command(sweep: Sweep, arguments: Sequence[Argument]) -> tuple[str, ...]:
    words = [word for folder in sweep.catalog.extra for word in ("--config-dir", str(folder))]
    if sweep.composer.config_name != "config":
        words += ["--config-name", sweep.composer.config_name]
    concealer = concealer_of(next(sweep.points(sweep.grid.options)).tree, is_resolved=False)
    for each in arguments:
        is_a_choice = sweep.grid.choices(each.key) and not each.is_mapping
        words.append(str(each if is_a_choice else _concealed(each, concealer, sweep.catalog)))
    return tuple(words)


def _concealed(argument: Argument, concealer: Concealer, catalog: Catalog) -> Argument:
    """Prompts and the labels in `comparisons` are no credentials, whatever they look like, since a study has them."""
    if argument.text is None or {"prompt", "comparisons"} & set(argument.key.split(".")):
        return argument
    is_safe = without_credentials(argument.text) == argument.text
    if argument.is_for_hydra:  # its settings hold shell commands and variables, in which anything may be a secret
        is_safe = is_safe and "env_set" not in argument.key and bool(_PLAIN_VALUE.fullmatch(argument.text))
    group, *path = argument.key.split(".")
    is_shipped = not {argument.key, ".".join([group, *path[1:]])}.isdisjoint(keys_of(group))  # it may have a scope
    in_texts = not is_shipped or not set(path).isdisjoint(PASSED_ON)
    for option in value_options(argument, catalog):
        is_safe = is_safe and concealer.under(argument.key, option.value, in_texts=in_texts) == option.value
    return argument if is_safe else argument._replace(text=_SECRET)
