"""From the stored values of a v1 study to those of the newest format. Only keys are added."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from recbench.core.prompt import DEFAULT_PROMPT
from recbench.tokens import count_tokens

Json = dict[str, Any]
NOT_RECORDED = ("groups", "total_tokens", "token_ratio")
"""The figures of summaries and comparisons that only a pass over the rows could give."""


class NotFirstFormat(Exception):
    """A value says that it is of the first format, and has another shape."""


def _checked(convert: Callable[[Json], Json]) -> Callable[[Json], Json]:
    @wraps(convert)
    def checked(stored: Json) -> Json:
        try:
            return convert(stored)
        except (LookupError, TypeError, AttributeError) as error:
            raise NotFirstFormat(f"a field is missing or of the wrong kind ({error!r})") from None

    return checked


@_checked
def upgrade(study: Json) -> Json:
    claims = [_claim(index, each) for index, each in enumerate(study["comparisons"]) if not each["withheld"]]
    return _with(study, claim_data=claims, wording="1") | {
        "summary": [_summary(entry) for entry in study["summary"]],
        "comparisons": [_comparison(each) for each in study["comparisons"]],
        "router_bounds": [_with(each, prompt=DEFAULT_PROMPT) for each in study["router_bounds"]],
        "routing": [each | {"evidence": list(map(upgrade_row, each["evidence"]))} for each in study["routing"]],
    }


@_checked
def upgrade_row(row: Json) -> Json:
    calls = [
        _with(upgrade_reply(call), written_by_system=False, messages=None, tools=[], repeat=0) for call in row["calls"]
    ]
    return _with(
        row | {"calls": calls},
        prompt=DEFAULT_PROMPT,
        group=row["source_sha256" if row["input_tokens"] else "item_sha256"][:16],
        repeat=0,
        labels={},
        score=1.0 if row["correct"] else 0.0,
        total_tokens=sum(count_tokens(call["prompt"]) + count_tokens(call["reply"]) for call in calls),
        reported_usage=None,
    )


@_checked
def upgrade_reply(answer: Json) -> Json:
    """Also for the `answer` of a v1 journal record."""
    usage = _with(answer["usage"], cached_tokens=0, reasoning_tokens=0)
    return _with(answer | {"usage": usage}, tool_calls=[], tool_error=None, reasoning="")


def _summary(entry: Json) -> Json:
    unknown = {"groups": None, "total_tokens": None}
    return _with(
        entry, prompt=DEFAULT_PROMPT, mean_score=entry["accuracy"], malformed_tool_calls=0, self_reported=0, **unknown
    )


def _comparison(result: Json) -> Json:
    unknown = dict.fromkeys(("groups", "token_ratio", "token_ratio_low", "token_ratio_high"))
    return _with(result, method="mcnemar", margin=None, stopped_early=False, **unknown)


def _claim(index: int, result: Json) -> Json:
    a_wins = result["a_only"] > result["b_only"]
    return {
        "kind": "better",
        "comparison": index,
        "subject": result["a" if a_wins else "b"],
        "other": result["b" if a_wins else "a"],
        "difference": abs(result["difference"]),
        "low": result["low"] if a_wins else -result["high"],
        "high": result["high"] if a_wins else -result["low"],
    }


def _with(stored: Json, **added: object) -> Json:
    later = sorted(stored.keys() & added.keys())
    if later:
        raise NotFirstFormat(f"the first format has no key {later[0]}")
    return stored | added
