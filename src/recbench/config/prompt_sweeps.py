"""Names swept prompt texts, and moves a sweep of `family.prompt` to the prompt axis, where it is compared."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recbench.config.sweep import Point
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT

_FAMILY_PROMPT = re.compile(r"family\.(?:(?P<choice>[^.]+)\.)?prompt")
_PROMPT_TEXT = re.compile(r"prompt\.(?:[^.]+\.)?(?:system|template|examples)")
_WORDS_IN_A_NAME = 4


def with_named_prompts(points: Sequence[Point]) -> list[Point]:
    found = list(points)
    for key in points[0].swept:
        of_family = _FAMILY_PROMPT.fullmatch(key)
        if of_family or _PROMPT_TEXT.fullmatch(key):
            names = short_names([str(point.swept[key]) for point in points])
            for index, point in enumerate(found):
                name = names[str(point.swept[key])]
                if of_family:
                    found[index] = _moved(point, key, of_family["choice"], name)
                else:
                    found[index] = replace(point, swept={**point.swept, key: name})
    return found


def short_names(texts: Sequence[str]) -> dict[str, str]:
    """For each text, its first words after those that all of them start with."""
    words = {text: re.findall(r"[^\W_]+", re.sub(r"\{(context|question)\}", " ", text).lower()) for text in texts}
    shared = 0
    for column in zip(*words.values(), strict=False):
        if len(set(column)) > 1:
            break
        shared += 1
    names = {text: "_".join(own[shared:][:_WORDS_IN_A_NAME])[:40] or "plain" for text, own in words.items()}
    repeated = {name for name in names.values() if list(names.values()).count(name) > 1} | {DEFAULT_PROMPT}
    return {
        text: f"{name}_{number}" if name in repeated else name for number, (text, name) in enumerate(names.items(), 1)
    }


def _moved(point: Point, key: str, scope: str | None, name: str) -> Point:
    swept = {other: value for other, value in point.swept.items() if other != key}
    family = point.choices["family"]
    scoped = point.tree["family"].get(family)
    template = (scoped if isinstance(scoped, dict) else {}).get("prompt", point.tree["family"].get("prompt"))
    if scope not in (None, family):
        return replace(point, swept=swept)
    if point.tree["prompt"].get("template") is not None:
        raise UsageError(
            f"{key} is swept, and the prompt {point.choices['prompt']} has a template of its own.",
            "Sweep one of them.",
        )
    choice = point.choices["prompt"]
    label = name if choice == DEFAULT_PROMPT else f"{choice}+{name}"
    return replace(
        point,
        swept={**swept, "prompt": label},
        choices={**point.choices, "prompt": label},
        written=_with_template(point.written, family, template),
        tree=_with_template(point.tree, family, template),
    )


def _with_template(tree: dict[str, Any], family: str, template: object) -> dict[str, Any]:
    node = _without_prompt(tree["family"])
    if isinstance(node.get(family), dict):
        node[family] = _without_prompt(node[family])
    return {**tree, "family": node, "prompt": {**tree["prompt"], "template": template}}


def _without_prompt(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "prompt"}
