"""Says where a chosen prompt does not do what a user may expect."""

from collections.abc import Sequence

import yaml

from recbench.config.sweep import Point, Sweep
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.engine.design import Design
from recbench.families.documents import Documents
from recbench.formats.config import PromptSettings
from recbench.formats.protocol import Cell
from recbench.inputs.text import read_text
from recbench.recovery.trigger import RETRIEVE
from recbench.systems.compressing import Compressing


def check_prompts(design: Design, sweep: Sweep, points: Sequence[Point]) -> None:
    typed = [key for key in sweep.grid.typed if key.startswith("family.") and key.endswith(".prompt")]
    has_template = all(design.prompt_settings(cell).template is not None for cell in design.cells)
    if has_template and any(len(sweep.grid.typed[key]) == 1 for key in typed):
        raise UsageError(f"{typed[0]} would do nothing: every chosen prompt has its own template.", "Use one of them.")
    notices = [_lowered_limit(point, sweep) for point in points if point.choices["prompt"] != DEFAULT_PROMPT]
    for cell in design.cells:
        system, prompt = design.systems[cell.system], design.prompt_settings(cell)
        if not system.USES_PROMPT and (typed or prompt != PromptSettings()):
            notices.append(f"{cell.system} is a pipeline, so it writes its own messages and is not given the prompt.")
        notices += [_unfit_trigger(design, cell), _too_few_tokens(design, cell)]
    notices.append(_raised_limit(design, points))
    for text in dict.fromkeys(filter(None, notices)):
        note(f"Notice: {text}")


def _unfit_trigger(design: Design, cell: Cell) -> str | None:
    system, prompt, family = design.systems[cell.system], design.prompt_settings(cell), design.families[cell.family]
    if not isinstance(system, Compressing) or system.lacks_retrieval(dict(system)):
        return None
    names_the_word = RETRIEVE in f"{prompt.system} {prompt.template or family.prompt}"
    if system.trigger == "model" and not names_the_word and (prompt.template or isinstance(family, Documents)):
        return (
            f"the prompt {cell.prompt} does not mention {RETRIEVE}, so the model will not ask for it. "
            "system.trigger=tool offers it a retrieval tool."
        )
    if system.trigger == "tool" and names_the_word:
        notice = (
            f"the prompt {cell.prompt} mentions {RETRIEVE}, which does nothing with trigger=tool, as in {cell.system}."
        )
        others = [each for each in design.systems.values() if isinstance(each, Compressing)]
        if any(each.trigger == "model" and not each.lacks_retrieval(dict(each)) for each in others):
            return f"{notice} Other systems of this study may need it."
        return f"{notice} prompt=answer_only leaves it out."
    return None


def _too_few_tokens(design: Design, cell: Cell) -> str | None:
    needed = design.systems[cell.system].reply_tokens_needed(design.budgets[cell.budget])
    if all(design.models[label].max_new_tokens >= needed for label in cell.candidates):
        return None
    return f"{cell.system} may need replies of {needed} tokens, and model.max_new_tokens cuts them off before that."


def _raised_limit(design: Design, points: Sequence[Point]) -> str | None:
    has_summary = any(system.kind == "summary" for system in design.systems.values())
    if not has_summary or any("max_new_tokens" in point.tree["model"] for point in points):
        return None
    limit = max(model.max_new_tokens for model in design.models.values())
    return f"to fit a summary, model.max_new_tokens is {limit} for every system of this study."


def _lowered_limit(point: Point, sweep: Sweep) -> str | None:
    choice, limit = point.choices["model"], point.tree["model"].get("max_new_tokens")
    file = sweep.catalog.choices("model").get(choice)
    preset = yaml.safe_load(read_text(file)) if file and "model.max_new_tokens" not in sweep.grid.typed else None
    own = preset.get("max_new_tokens") if isinstance(preset, dict) else None
    if isinstance(own, int) and isinstance(limit, int) and limit < own:
        return (
            f"with the prompt {point.choices['prompt']}, {choice} may write {limit} tokens and not its own {own}. "
            f"model.max_new_tokens={own} keeps those."
        )
    return None
