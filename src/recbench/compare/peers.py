"""The logs of lm-evaluation-harness and Inspect AI. Both write NaN, so their JSON is read leniently."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recbench.compare.results import Result, content_of
from recbench.core.errors import Damaged, UsageError
from recbench.files import MAX_LINE_BYTES, read_document, read_lines

_MAX_LOG_BYTES = 512 * 2**20


def read_lm_eval(path: Path, metric: str | None, wanted_filter: str | None) -> list[Result]:
    """A `--log_samples` file has a line for each item and filter."""
    by_filter: dict[str, list[Result]] = {}
    try:
        for sample in (json.loads(line) for line in read_lines(path) if line.strip()):
            name = _choose(path, "metric", "--score", sample.get("metrics") or [metric], metric)
            own_id = sample["doc"].get("id")
            content = content_of(doc=sample.get("doc_hash"), target=sample["target"])
            ids = (str(sample["doc_id"]), None) if own_id is None else (str(own_id), str(sample["doc_id"]))
            by_filter.setdefault(sample.get("filter", "none"), []).append(
                Result(ids[0], str(sample[name]), content, ids[1])
            )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(path, f"it is not a whole lm-eval samples file ({error!r})") from None
    return by_filter[_choose(path, "filter", "--filter", list(by_filter), wanted_filter)]


def read_inspect(path: Path, scorer: str | None) -> list[Result]:
    from backports.zstd import ZstdError, zipfile

    results = []
    try:
        for sample in _inspect_samples(path):
            scores = sample.get("scores") or {}
            score = scores[_choose(path, "scorer", "--score", list(scores), scorer)]["value"] if scores else "none"
            given, target = sample["input"], sample["target"]
            text = given if isinstance(given, str) else [message["content"] for message in given]
            target = target[0] if isinstance(target, list) and target else target
            results.append(Result(str(sample["id"]), str(score), content_of(inspect_input=text, target=target)))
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
    return results


def _inspect_samples(path: Path) -> Iterator[dict[str, Any]]:
    from backports.zstd import zipfile  # Inspect compresses with Zstandard, which Python reads only from 3.14

    if path.suffix != ".eval":
        yield from json.loads(read_document(path, _MAX_LOG_BYTES)).get("samples") or ()
        return
    with zipfile.ZipFile(path) as archive:
        for name in dict.fromkeys(archive.namelist()):
            if name.startswith("samples/") and name.endswith(".json"):
                if archive.getinfo(name).file_size > MAX_LINE_BYTES:
                    raise Damaged(path, f"{name} is larger than the limit of {MAX_LINE_BYTES // 2**20} MB")
                yield json.loads(archive.read(name))


def _choose(path: Path, kind: str, option: str, names: Sequence[Any], wanted: str | None) -> str:
    if wanted in names and wanted is not None:
        return wanted
    if len(names) == 1 and names[0] is not None and wanted is None:
        return str(names[0])
    raise UsageError(f"{path} has the {kind}s {', '.join(map(str, names))}.", f"Choose one with {option}.")
