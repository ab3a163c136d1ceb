"""From the stored values of a v1 study to those of v2."""

from recbench.core.prompt import DEFAULT_PROMPT
from recbench.formats.older import Json, checked, with_keys
from recbench.tokens import count_tokens

NOT_RECORDED = ("groups", "total_tokens", "token_ratio")
"""The figures of summaries and comparisons that only a pass over the rows could give."""


@checked
def upgrade(study: Json) -> Json:
    claims = [_claim(index, each) for index, each in enumerate(study["comparisons"]) if not each["withheld"]]
    return with_keys(study, claim_data=claims, wording="1") | {
        "summary": [_summary(entry) for entry in study["summary"]],
        "comparisons": [_comparison(each) for each in study["comparisons"]],
        "router_bounds": [with_keys(each, prompt=DEFAULT_PROMPT) for each in study["router_bounds"]],
        "routing": [each | {"evidence": list(map(upgrade_row, each["evidence"]))} for each in study["routing"]],
    }


@checked
def upgrade_row(row: Json) -> Json:
    calls = [
        with_keys(upgrade_reply(call), written_by_system=False, messages=None, tools=[], repeat=0)
        for call in row["calls"]
    ]
    return with_keys(
        row | {"calls": calls},
        prompt=DEFAULT_PROMPT,
        group=row["source_sha256" if row["input_tokens"] else "item_sha256"][:16],
        repeat=0,
        labels={},
        score=1.0 if row["correct"] else 0.0,
        total_tokens=sum(count_tokens(call["prompt"]) + count_tokens(call["reply"]) for call in calls),
        reported_usage=None,
    )


@checked
def upgrade_reply(answer: Json) -> Json:
    """Also for the `answer` of a v1 journal record."""
    usage = with_keys(answer["usage"], cached_tokens=0, reasoning_tokens=0)
    return with_keys(answer | {"usage": usage}, tool_calls=[], tool_error=None, reasoning="")


def _summary(entry: Json) -> Json:
    unknown = {"groups": None, "total_tokens": None}
    return with_keys(
        entry, prompt=DEFAULT_PROMPT, mean_score=entry["accuracy"], malformed_tool_calls=0, self_reported=0, **unknown
    )


def _comparison(result: Json) -> Json:
    unknown = dict.fromkeys(("groups", "token_ratio", "token_ratio_low", "token_ratio_high"))
    return with_keys(result, method="mcnemar", margin=None, stopped_early=False, **unknown)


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
