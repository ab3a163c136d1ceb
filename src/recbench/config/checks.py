"""Looks for the ways in which a valid config does not do what its user may expect.

What would change a study's meaning is refused, such as a misspelt side of a comparison. The rest gets a notice.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence

from recbench.config.axis import is_label_of
from recbench.config.cells import Cells, build_cells
from recbench.config.sweep import Point, Sweep
from recbench.core import AXES, JUDGE
from recbench.core.errors import UsageError, nearest
from recbench.core.item import Phase
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.core.secrets import possible_settings_in
from recbench.core.values import flattened
from recbench.data.judged import Judgeable
from recbench.data.listed import Documents, Listed
from recbench.data.records import FirstRecords
from recbench.engine.design import Design
from recbench.engine.pairing import COMPARED_AXES, declared_pairs
from recbench.formats.config import Contrast, PromptSettings, StudyConfig
from recbench.formats.protocol import Cell
from recbench.systems.compressor import Compressor
from recbench.systems.retrieval import RETRIEVE


def check_study(sweep: Sweep, config: StudyConfig, points: Sequence[Point], cells: Cells) -> list[str]:
    """Raises a `UsageError`, or returns the notices for the user."""
    design = cells.design
    _refuse_a_file_as_rubric(design)
    notices = [
        *_comparisons(config, design, sweep),
        *_triggers(design, points),
        *_idle_overrides(sweep, cells.points),
        *_brought_settings(design),
        *_unused_margin(config, design),
        *_possible_settings(design),
        *_sampling(design, config.repeats),
        *_prompts(design, sweep),
        *_token_limits(design, sweep, points),
    ]
    return list(dict.fromkeys(notices))


def _refuse_a_file_as_rubric(design: Design) -> None:
    """The judge would be given the file's name."""
    for family in design.families.values():
        if isinstance(family, Judgeable) and re.fullmatch(r"\S+\.(txt|md|ya?ml|json)", rubric := family.rubric or ""):
            raise UsageError(
                "family.rubric is the text itself, and not a file.", f'Pass family.rubric="$(cat {rubric})".'
            )


def _comparisons(config: StudyConfig, design: Design, sweep: Sweep) -> Iterator[str]:
    """Refuses a declared comparison that fits no two cells, unless an override took its cells away."""
    contrasts = config.comparisons
    dropped = [each for each in contrasts if not declared_pairs(each, design.compared_cells, design.system_names)]
    for contrast in dropped:
        named = [each for side in contrast.sides() for each in side.model_dump(exclude_none=True).items()]
        missing = [(axis, name) for axis, name in named if name not in _names(design, axis)]
        for axis, name in missing:
            if not _was_swept_away(axis, name, sweep):
                names = _names(design, axis)
                guess = nearest(name, [*names, *_declared_names(axis, sweep)])
                raise UsageError(
                    f"The comparison {contrast} names the {axis} {name!r}, which is not in this study.",
                    f"{guess} The study has {', '.join(names[:20])}.".strip(),
                )
        if not missing and not _pairs_without_overrides(contrast, sweep):
            raise UsageError(
                f"The comparison {contrast} fits no two cells of this study.",
                "Its sides need the same items, and may differ only in the axes that it names.",
            )
        yield f"Notice: an override swept away the comparison {contrast}, so it is not made."
    if dropped and len(dropped) == len(contrasts) and config.policy.margin is None:
        yield "Notice: no declared comparison is left, so every pair that differs in one axis is compared."


def _names(design: Design, axis: str) -> list[str]:
    labels = [getattr(cell, axis) for cell in design.compared_cells]
    plain = [design.system_names[label] for label in labels] if axis == "system" else []
    return list(dict.fromkeys([*labels, *plain]))


def _was_swept_away(axis: str, name: str, sweep: Sweep) -> bool:
    if "comparisons" in sweep.grid.typed:
        return False
    # An experiment may leave its sweep to the command line, and declare comparisons for any choice that it may get.
    chosen = [option.value for option in sweep.grid.typed.get(axis, ())]
    if chosen and any(is_label_of(name, choice) for choice in sweep.catalog.choices(axis).keys() - chosen):
        return True
    return name in _declared_names(axis, sweep)


def _declared_names(axis: str, sweep: Sweep) -> list[str]:
    design = _without_overrides([axis], sweep)
    return _names(design, axis) if design else []


def _pairs_without_overrides(contrast: Contrast, sweep: Sweep) -> bool:
    design = None if "comparisons" in sweep.grid.typed else _without_overrides(COMPARED_AXES, sweep)
    return bool(design and declared_pairs(contrast, design.compared_cells, design.system_names))


def _without_overrides(axes: Sequence[str], sweep: Sweep) -> Design | None:
    """Builds the cells that the files declare for `axes`, with one value of every other key, if that is possible."""
    kept = {key: own[:1] for key, own in sweep.grid.options.items() if key.partition(".")[0] not in axes}
    declared = {key: own for key, own in sweep.grid.declared.items() if key.partition(".")[0] in axes and own}
    try:
        return build_cells(sweep, list(sweep.points(kept | declared))).design
    except UsageError:
        return None


def _triggers(design: Design, points: Sequence[Point]) -> Iterator[str]:
    """Refuses `system.rounds` if no system uses it, and names the systems that `system.trigger` does not reach."""
    compressors = [system for system in design.systems.values() if isinstance(system, Compressor)]
    is_typed = any("rounds" in point.tree["system"] for point in points)
    has_rounds = is_typed or any("rounds" in each.model_fields_set for each in compressors)
    if compressors and has_rounds and all(each.trigger != "tool" for each in compressors):
        raise UsageError("system.rounds would do nothing: no system has trigger=tool.", "Pass system.trigger=tool.")
    if any(point.tree["system"].get("trigger") in ("tool", "always") for point in points):
        for label, system in design.systems.items():
            if isinstance(system, Compressor) and system.lacks_retrieval(dict(system)):
                yield f"Notice: {label} cannot retrieve, so system.trigger does not apply to it."


def _idle_overrides(sweep: Sweep, points: Sequence[Point]) -> Iterator[str]:
    for key, options in sweep.grid.typed.items():
        if sweep.grid.choices(key):
            continue
        if options[0].overrides[-1] == f"~{key}":
            yield from _idle_deletion(key, sweep)
        elif key.partition(".")[0] in AXES:
            yield from _scopes(key, sweep, points)


def _idle_deletion(key: str, sweep: Sweep) -> Iterator[str]:
    others = {name: options for name, options in sweep.grid.options.items() if name != key}
    with contextlib.suppress(UsageError):  # the config may not compose with the key in it
        if not any(
            f"{name}.".startswith(f"{key}.") for point in sweep.points(others) for name in flattened(point.tree)
        ):
            yield f"Notice: ~{key} has no effect, since no config file sets {key}."


def _scopes(key: str, sweep: Sweep, points: Sequence[Point]) -> Iterator[str]:
    """A key for one choice has no effect where that choice is absent, and it wins over the same key for all."""
    axis, _, rest = key.partition(".")
    scope, _, field = rest.partition(".")
    chosen = {point.choices[axis] for point in points}
    if field and scope in sweep.catalog.choices(axis) and scope not in chosen:
        yield f"Notice: {key} has no effect, since {scope} is not in this sweep."
    written = [flattened(point.tree[axis]) for point in points]
    for choice in sorted(chosen):
        if any(own.get(f"{choice}.{rest}", own.get(rest)) != own.get(rest) for own in written):
            yield f"Notice: {key} does not reach {choice}, which has {axis}.{choice}.{rest}."


def _brought_settings(design: Design) -> Iterator[str]:
    """A comparison and its claim name the swept choices, and not the settings that came with them."""
    for axis in ("model", "system", "family", "prompt", "budget"):
        cells: dict[str, list[str]] = {}
        for cell, compared in zip(design.cells, design.compared_cells, strict=True):
            if getattr(cell, axis) != getattr(compared, axis):
                cells.setdefault(getattr(cell, axis), []).append(cell.name)
        for label, names in cells.items():
            yield f"Notice: another choice changes the {axis} to {label} in: {'; '.join(names[:10])}."


def _unused_margin(config: StudyConfig, design: Design) -> Iterator[str]:
    """Only a holdout gets these warnings, because in development the margin still decides the pick."""
    arms = {(cell.system, cell.model, cell.prompt) for cell in design.compared_cells}
    has_only_raw = len(arms) == 1 and all(system.is_reference for system in design.systems.values())
    declared = {each.margin for each in config.comparisons if each.margin not in (None, config.policy.margin)}
    if config.policy.margin is None or config.phase is not Phase.HOLDOUT:
        return
    if declared:
        yield (
            f"Warning: policy.margin={config.policy.margin:g} does not change the margin of {min(declared):g} in "
            "`comparisons`. Edit that one there."
        )
    elif has_only_raw and not any(each.margin for each in config.comparisons):
        yield "Warning: policy.margin has nothing to test, since this study has one system, model and prompt."


def _possible_settings(design: Design) -> Iterator[str]:
    """A setting that is named like a credential, or comes from the environment, drops out of the protocol's hash."""
    keys = set()
    for part in (*design.models.values(), *design.systems.values(), *design.families.values()):
        fields, group = part.passed_on_fields(), JUDGE if part is design.models.get(design.judge or "") else part.GROUP
        keys |= {f"{group}.{key}" for key, value in flattened(fields).items() if possible_settings_in(value)}
    for key in sorted(keys):
        yield (
            f"Notice: {key} has a value that may be a credential, so the protocol does not record it. "
            "If it is a setting, put its key, flag or variable in run.not_secret."
        )


def _sampling(design: Design, repeats: int) -> Iterator[str]:
    """Users mistake `seed`, which decides the items, and `repeats`, which draws other replies, for each other."""
    greedy = [label for label, model in design.answering.items() if model.temperature == 0]
    if repeats > 1 and greedy:
        yield f"Warning: model.temperature is 0 for {', '.join(greedy)}, so its repeats will mostly give one reply."
    seeds_of_files = {cell.seed for cell in design.cells if isinstance(design.families[cell.family], Listed)}
    if repeats == 1 and len(greedy) < len(design.answering) and len(seeds_of_files) > 1:
        yield (
            "Notice: seed chooses items, not replies, so an item under several seeds has one reply and counts once. "
            f"To sample each item {len(seeds_of_files)} times, pass repeats={len(seeds_of_files)}."
        )


def _prompts(design: Design, sweep: Sweep) -> Iterator[str]:
    typed = [key for key in sweep.grid.typed if key.startswith("family.") and key.endswith(".prompt")]
    has_template = all(design.prompt_settings(cell).template is not None for cell in design.cells)
    if has_template and any(len(sweep.grid.typed[key]) == 1 for key in typed):
        raise UsageError(f"{typed[0]} would do nothing: every chosen prompt has its own template.", "Use one of them.")
    for cell in design.cells:
        if not design.systems[cell.system].USES_PROMPT and (typed or design.prompt_settings(cell) != PromptSettings()):
            yield f"Notice: {cell.system} is a pipeline, so it writes its own messages and is not given the prompt."
        if problem := _unfit_trigger(design, cell):
            yield f"Notice: {problem}"


def _unfit_trigger(design: Design, cell: Cell) -> str | None:
    system, prompt, family = design.systems[cell.system], design.prompt_settings(cell), design.families[cell.family]
    names_the_word = RETRIEVE in f"{prompt.system} {prompt.template or family.prompt}"
    if system.is_reference and names_the_word and isinstance(family, FirstRecords):
        return (
            f"the prompt {cell.prompt} offers {RETRIEVE} to {cell.system}, which cannot retrieve, so that reply counts "
            "as wrong. The newest default prompt of records offers it only to a system that can."
        )
    if not isinstance(system, Compressor) or system.lacks_retrieval(dict(system)):
        return None
    # The default prompt of `records` gains the word for a system that needs it.
    stays_as_it_is = isinstance(family, Documents) or (
        isinstance(family, FirstRecords) and not family.has_default_prompt
    )
    if system.trigger == "model" and not names_the_word and (prompt.template or stays_as_it_is):
        return (
            f"the prompt {cell.prompt} does not mention {RETRIEVE}, so the model will not ask for it. "
            "system.trigger=tool offers it a retrieval tool."
        )
    if system.trigger == "tool" and names_the_word:
        notice = (
            f"the prompt {cell.prompt} mentions {RETRIEVE}, which does nothing with trigger=tool, as in {cell.system}."
        )
        others = [each for each in design.systems.values() if isinstance(each, Compressor)]
        if any(each.trigger == "model" and not each.lacks_retrieval(dict(each)) for each in others):
            return f"{notice} Other systems of this study may need it."
        return f"{notice} prompt=answer_only leaves it out."
    return None


def _token_limits(design: Design, sweep: Sweep, points: Sequence[Point]) -> Iterator[str]:
    for point in points if "model.max_new_tokens" not in sweep.grid.typed else ():
        prompt, model = point.choices["prompt"], point.choices["model"]
        own = sweep.catalog.preset("model", model).get("max_new_tokens")
        limit = point.tree["model"].get("max_new_tokens")
        if prompt != DEFAULT_PROMPT and isinstance(own, int) and isinstance(limit, int) and limit < own:
            yield (
                f"Notice: with the prompt {prompt}, {model} may write {limit} tokens and not its own {own}. "
                f"model.max_new_tokens={own} keeps those."
            )
    for cell in design.cells:
        needed = design.systems[cell.system].reply_tokens_needed(design.budgets[cell.budget])
        if any(design.models[label].max_new_tokens < needed for label in cell.candidates):
            yield (
                f"Notice: {cell.system} may need replies of {needed} tokens, "
                "and model.max_new_tokens cuts them off before that."
            )
    is_raised = any("max_new_tokens" in model.model_fields_set for model in design.answering.values())
    if is_raised and not any("max_new_tokens" in point.tree["model"] for point in points):
        limit = max(model.max_new_tokens for model in design.answering.values())
        yield f"Notice: to fit a summary, model.max_new_tokens is {limit} for every system of this study."
