"""From the stored values of a v2 study to those of v3. Their rows have the same keys."""

from recbench.formats.older import Json, checked, with_keys

NOT_RECORDED = ("cached_tokens", "reasoning_tokens", "misses_at_limit", "p_if_answered")
"""The figures of summaries and comparisons that only a pass over the rows could give."""


@checked
def upgrade(study: Json) -> Json:
    return study | {
        "environment": with_keys(study["environment"], servers=[]),
        "summary": [_summary(entry) for entry in study["summary"]],
        "comparisons": [with_keys(each, p_if_answered=None) for each in study["comparisons"]],
    }


def _summary(entry: Json) -> Json:
    causes = with_keys(entry["causes"], token_limit=0, refusal=0)
    return with_keys(entry | {"causes": causes}, cached_tokens=None, reasoning_tokens=None, misses_at_limit=None)
