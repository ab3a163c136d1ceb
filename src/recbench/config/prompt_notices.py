"""Says where a chosen prompt does not do what a user may expect."""

from collections.abc import Sequence

import yaml

from recbench.config.sweep import Point, Sweep
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.engine.design import Design
from recbench.formats.config import PromptSettings
from recbench.inputs.text import read_text
from recbench.recovery.trigger import RETRIEVE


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
        may_retrieve = getattr(system, "trigger", None) == "model" and system.kind != "truncate"
        if may_retrieve and prompt.template and RETRIEVE not in f"{prompt.system} {prompt.template}":
            notices.append(f"the prompt {cell.prompt} does not mention {RETRIEVE}, so the model will not ask for it.")
    for text in dict.fromkeys(filter(None, notices)):
        note(f"Notice: {text}")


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
