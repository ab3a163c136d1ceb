"""Results from a `--log_samples` file of lm-evaluation-harness. It writes NaN, so its JSON is read leniently."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from recbench.compare.content import content_of
from recbench.compare.options import Options, Side
from recbench.compare.results import Result, ResultSet, group_values
from recbench.compare.scores import given_scores
from recbench.core.errors import Damaged, UsageError
from recbench.files import read_document, read_lines

Json = dict[str, Any]

_MAX_ARRAY_BYTES = 512 * 2**20
_QUESTION_FIELDS = ("question", "problem", "query", "prompt", "input")
_NOT_METRICS = {
    *("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"),
    *("doc_hash", "prompt_hash", "target_hash"),
}


def read_lm_eval(path: Path, side: Side, options: Options, *, is_array: bool) -> ResultSet:
    """The file has a sample for each item and filter: one a line, or up to 0.4.2 in one array."""
    by_filter: dict[str, list[Result]] = {}
    seen: Counter[str] = Counter()
    try:
        for sample in _samples(path, is_array=is_array):
            # Older files do not name their filters, but list an item once for each, in the task's order.
            seen[str(sample["doc_id"])] += 1
            name = str(sample.get("filter", seen[str(sample["doc_id"])]))
            by_filter.setdefault(name, []).append(_result(sample, options))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(path, f"it is not a whole lm-eval samples file ({error!r})") from None
    if list(by_filter) == ["1"]:
        by_filter = {"none": by_filter["1"]}
    results = by_filter[_choose_filter(list(by_filter), side, options)]
    if len({result.id for result in results}) < len(results):  # the docs' own ids do not tell them apart
        results = [replace(result, id=result.other_id or result.id, other_id=None) for result in results]
    return ResultSet(side.argument, "lm-eval", results)


def _samples(path: Path, *, is_array: bool) -> Iterator[Json]:
    if is_array:
        yield from json.loads(read_document(path, _MAX_ARRAY_BYTES))
    else:
        yield from (json.loads(line) for line in read_lines(path) if line.strip())


def _result(sample: Json, options: Options) -> Result:
    doc, number, doc_hash = sample["doc"], str(sample["doc_id"]), sample.get("doc_hash")
    metrics = sample.get("metrics") or [name for name in sample if name not in _NOT_METRICS]
    has_id = doc.get("id") is not None
    return Result(
        id=str(doc["id"]) if has_id else number,
        other_id=number if has_id else None,
        scores=given_scores({name: sample[name] for name in metrics}),
        content=content_of(
            next((doc[name] for name in _QUESTION_FIELDS if isinstance(doc.get(name), str)), ""),
            _targets(sample),
            doc=doc_hash,
            doc_fields=None if doc_hash else json.dumps(doc, sort_keys=True),
        ),
        groups=group_values(doc, options.group_fields),
    )


def _targets(sample: Json) -> Iterator[str]:
    """The target, and what other harnesses write for it: GSM8K's final number, or the letter of a choice."""
    target = str(sample["target"])
    yield target
    if "\n#### " in target:
        yield target.rpartition("\n#### ")[2]
    choices = len(sample.get("arguments") or ())  # a request for each
    if choices > 1:
        yield from (letter for index, letter in enumerate(ascii_uppercase[:choices]) if target == str(index))


def _choose_filter(names: list[str], side: Side, options: Options) -> str:
    wanted = side.filter or options.filter
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and wanted in names:
        return wanted
    cause = f"{side.argument} has the filters {', '.join(names)}."
    if names[0] == "1":
        cause += " It does not name them, so they are numbered in the order of the task's filter_list."
    raise UsageError(cause, f"Choose one with --filter, or for this file alone with --filter-{side.letter}.")
