"""Results from a log of Inspect AI. It writes NaN, so its JSON is read leniently."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.compare.content import content_of
from recbench.compare.options import Options, Side
from recbench.compare.results import Result, ResultSet, group_values, named
from recbench.compare.scores import given_scores
from recbench.core.errors import Damaged
from recbench.files import MAX_LINE_BYTES, read_document

Json = dict[str, Any]

_MAX_LOG_BYTES = 512 * 2**20
_SAMPLE_ENTRY = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.S)
_ENDINGS = {"cancelled": "was cancelled", "error": "ended with an error", "started": "has not finished"}


def read_inspect(path: Path, side: Side, options: Options) -> ResultSet:
    from backports.zstd import ZstdError, zipfile

    try:
        parts = _archive(path) if path.suffix == ".eval" else _document(path)
        header = next(parts)
        results, invalidated = [], []
        for sample in parts:
            results.append(_result(sample, options))
            if sample.get("invalidation"):
                invalidated.append(str(sample["id"]))
        notes = list(_notes(side.argument, header, results, invalidated))
    except (
        zipfile.BadZipFile,
        ZstdError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise Damaged(path, f"it is not a whole Inspect log ({error!r})") from None
    return ResultSet(side.argument, "inspect", results, notes=notes)


def _document(path: Path) -> Iterator[Json]:
    """The header, then each sample."""
    log = json.loads(read_document(path, _MAX_LOG_BYTES))
    yield log
    yield from log.get("samples") or ()


def _archive(path: Path) -> Iterator[Json]:
    """The header, then each sample. A run gets its header when it ends."""
    from backports.zstd import zipfile  # Inspect compresses with Zstandard, which Python reads only from 3.14

    def entry(name: str) -> Any:
        if archive.getinfo(name).file_size > MAX_LINE_BYTES:
            raise Damaged(path, f"{name} is larger than the limit of {MAX_LINE_BYTES // 2**20} MB")
        return json.loads(archive.read(name))

    with zipfile.ZipFile(path) as archive:
        names = dict.fromkeys(archive.namelist())
        yield entry("header.json") if "header.json" in names else {"status": "started"}
        for name in filter(_SAMPLE_ENTRY.fullmatch, names):
            sample = entry(name)
            metadata = name.removesuffix("sample.json") + "metadata.json"  # a large sample is a folder of parts
            yield sample | {"metadata": entry(metadata)} if metadata in names else sample


def _result(sample: Json, options: Options) -> Result:
    given, target, error = sample["input"], sample["target"], sample.get("error") or {}
    messages = [given] if isinstance(given, str) else [message["content"] for message in given]
    # A sample that was running when its run ended is unfinished, and did not fail.
    is_cancelled = error.get("message", "").startswith(("CancelledError(", "Cancelled("))
    return Result(
        id=str(sample["id"]),
        scores=_scores(sample),
        content=content_of(
            "\n".join(map(_text, messages)),
            target if isinstance(target, list) else [target],
            inspect_input=given if isinstance(given, str) else messages,
        ),
        groups=group_values(sample.get("metadata") or {}, options.group_fields),
        repeat=str(sample.get("epoch", 1)),
        errored=bool(error) and not is_cancelled,
    )


def _text(message: str | list[Json]) -> str:
    return message if isinstance(message, str) else "\n".join(part.get("text", "") for part in message)


def _scores(sample: Json) -> dict[str, str]:
    """Each key of a dict is a score of its own, named `scorer.key`. The oldest logs have one score with no name."""
    scores = sample.get("scores") or ({"score": sample["score"]} if sample.get("score") else {})
    values: Json = {}
    for scorer, score in scores.items():
        if isinstance(score["value"], dict):
            values |= {f"{scorer}.{key}": value for key, value in score["value"].items()}
        else:
            values[scorer] = score["value"]
    # P is partial credit here. In another file it could as well mean a pass.
    return given_scores({name: 0.5 if value == "P" else value for name, value in values.items()})


def _notes(name: str, header: Json, results: list[Result], invalidated: list[str]) -> Iterator[str]:
    if ending := _ENDINGS.get(header.get("status", "")):
        yield f"{name} is the log of a run that {ending}. The samples that it finished may not be typical of the rest."
    if (header.get("results") or {}).get("early_stopping"):
        yield f"{name} ran with early stopping, so which samples it holds may depend on their scores."
    if invalidated:
        yield f"{name} marks samples as invalidated, and they still count: {named(dict.fromkeys(invalidated))}."
    config = header.get("eval", {}).get("config") or {}
    if config.get("log_samples") is False:
        yield "It ran with --no-log-samples."
    reducers = config.get("epochs_reducer") or ["mean"]
    if "mean" not in reducers and len({result.repeat for result in results}) > 1:
        yield f"{name} reduces its epochs by {', '.join(reducers)}. This comparison takes their mean."
