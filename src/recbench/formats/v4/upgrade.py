"""From the stored values of a v4 study to those of v5. Its rows are valid v5 rows."""

from recbench.formats.older import Json, checked, with_keys

NOT_RECORDED = ("needless_retrievals", "missed_retrievals")
"""The figures of summaries that only a pass over the rows could give."""


@checked
def upgrade(study: Json) -> Json:
    return study | {"summary": [_summary(entry) for entry in study["summary"]]}


def _summary(entry: Json) -> Json:
    return with_keys(entry | {"causes": with_keys(entry["causes"], dropped=0)}, **dict.fromkeys(NOT_RECORDED))
