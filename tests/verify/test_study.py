import copy
import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from recbench.core.errors import UsageError
from recbench.verify.study import verify_study
from tests.engine.doors import doors
from tests.support import REPOSITORY, forge, load, recbench, run

STUDIES = REPOSITORY / "tests/formats/v1"
# The list in docs/claims.md, and nothing more.
UNCHECKED = re.compile(
    r"""
    .*\.latency_s$                                  # timing
    | study\.(environment|command|next_step)\b.*
    | .*\.usage\..*
    | .*\.attempts\..*
    | study\.ledger\..*
    | .*\.token_ids\..*                             # replay
    | rows\.\d+\.tool$                              # replay
    """,
    re.VERBOSE,
)


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, key))
    else:
        yield path, value


def changed(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return value[:-1] + ("0" if value[-1:] != "0" else "1")
    return {type(None): "x", list: ["x"], dict: {"x": 1}}.get(type(value)) or (
        value + 1 if isinstance(value, int) else value + 0.001
    )


def refused(folder):
    try:
        return not verify_study(folder).intact
    except UsageError:
        return True


@pytest.fixture
def folder():
    return Path(shutil.copytree(STUDIES / "recovery", "study"))


@pytest.mark.parametrize("name", ["v1/recovery", "v1/routing", "v5/study", "new"])
@pytest.mark.slow
def test_a_change_to_any_field_is_refused_though_the_hashes_are_made_right(name, server):
    if name == "new":
        early = ["phase=holdout", "policy.margin=0.6", "policy.stop_early=true", "model.price_input=1"]
        folder = run(*doors(server, 12, questions=2), *early).folder
    else:
        folder = Path(shutil.copytree(STUDIES.parent / name, "study"))
    original = dict(zip(("study", "rows"), load(folder), strict=True))
    forge(folder, *original.values())
    assert not refused(folder)
    accepted, tried = [], set()
    for path, value in leaves(original):
        # A field of a row or a list is tried once for each system, and for each type of value that it has.
        system = original["rows"][path[1]]["system"] if path[0] == "rows" else None
        field = (system, type(value), *(key for key in path if isinstance(key, str)))
        if field in tried:
            continue
        tried.add(field)
        node = forged = copy.deepcopy(original)
        for key in path[:-1]:
            node = node[key]
        node[path[-1]] = changed(value)
        is_outer = len(path) == 2 and path[1] in ("protocol_sha256", "rows_sha256", "payload_sha256")
        in_a_row = path[0] == "rows" and path[-1] != "provenance_sha256"
        forge(folder, *forged.values(), outer=not is_outer, row_hashes=in_a_row)
        if not refused(folder):
            accepted.append(".".join(map(str, path)))
    print(f"{len(tried)} fields changed, {len(accepted)} accepted")
    assert len(tried) > 300
    assert [path for path in accepted if not UNCHECKED.match(path)] == []


@pytest.mark.parametrize(
    "edit",
    [lambda rows: rows[:-1], lambda rows: [*rows, rows[-1]], lambda rows: rows[::-1], lambda rows: []],
    ids=["missing", "doubled", "reordered", "empty"],
)
def test_the_matrix_must_be_whole_and_in_order(folder, edit):
    study, rows = load(folder)
    forge(folder, study, edit(rows))
    assert "NOT INTACT" in recbench("verify", folder).expect(1).out


def test_each_failure_is_listed_with_its_row_and_field(folder):
    study, rows = load(folder)
    rows[1]["calls"][0]["reply"] = "I need to RETRIEVE"
    rows[2]["input_tokens"] += 1
    forge(folder, study, rows)
    out = recbench("verify", folder / "study.json").expect(1).out
    assert re.search(r"FAIL row 2 \(entroly, recovery-\S+\): retrieval: ran without its trigger", out)
    assert re.search(r"FAIL row 3 \(headroom, .*\): input_tokens: says", out)


def test_a_changed_source_is_refused():
    folder = Path(shutil.copytree(STUDIES / "routing", "study"))
    for source in folder.glob("sources/*"):
        source.write_bytes(source.read_bytes() + b"\n")
    assert "is missing or changed" in recbench("verify", folder).expect(1).out


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("study.json", b"[" * 200_000, "nested too deeply"),
        ("study.json", b'{"format": ' + b"[" * 200 + b"]" * 200 + b"}", "nested too deeply"),
        ("study.json", b'{"format": "recbench.stu', "not valid JSON"),
        ("study.json", b'{"a": 1, "a": 2}', "repeats a key"),
        ("study.json", b"\xff\xfe\x00", "not valid JSON"),
        ("study.json", b'{"format": "recbench.study.v9"}', "Upgrade recbench"),
        ("study.json", None, "larger than the limit"),
        ("rows.jsonl", b'{"a":' * 200_000, "nested too deeply"),
        ("rows.jsonl", None, "longer than the limit"),
    ],
    ids=range(9),
)
def test_a_damaged_oversized_or_deeply_nested_file_is_refused(folder, name, data, message):
    with (folder / name).open("wb") as file:
        file.write(data) if data else file.truncate(2**31)
    assert message in recbench("verify", folder).expect(2).err


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_verifying_imports_no_runner_and_no_heavy_library(folder):
    code = "import pathlib, recbench.verify.study as v; assert v.verify_study(pathlib.Path('study'))"
    assert not imported_by("-c", code) & {f"recbench.{layer}" for layer in ("engine", "analysis", "stats")}
    by_the_command = imported_by("-m", "recbench", "verify", folder)
    assert "recbench.verify.study" in by_the_command
    assert not by_the_command & {"recbench.engine", "torch", "mlflow", "scipy", "hydra", "openai"}


def test_the_stated_hashes_follow_the_documented_rule(folder):
    study, _ = load(folder)
    stated = study.pop("payload_sha256")
    data = json.dumps(study, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    assert hashlib.sha256(data).hexdigest() == stated
    assert hashlib.sha256((folder / "rows.jsonl").read_bytes()).hexdigest() == study["rows_sha256"]


def test_a_claim_cannot_be_reworded_removed_or_added(server):
    outcome = run(*server.model(), "system=raw,truncate", "phase=holdout", "family.n=6", "budget=100")
    study, rows = load(outcome.folder)
    [claim] = study["claims"]
    for claims in ([claim.replace("6 held-out", "60 held-out")], [], [claim, "raw is best"]):
        forge(outcome.folder, study | {"claims": claims}, rows)
        assert "study.json: claims: says" in recbench("verify", outcome.folder).expect(1).out


@pytest.mark.parametrize("offset", ["1", "-1", "99999", '"x"', "[]"])
def test_a_source_that_points_to_no_document_is_refused(offset, server):
    folder = run(*doors(server, 1, questions=2)).folder
    [source] = folder.glob("sources/*")
    text = source.read_text()
    assert text.count("Door 0.") == 1
    source.write_text(text.replace('context_at":0', f'context_at":{offset}'))
    assert "is missing or changed" in recbench("verify", folder).expect(1).out


@pytest.mark.parametrize(
    ("in_the_summary", "in_a_row"),
    [
        (lambda entry: entry.update(causes={}), lambda row: row.update(cause=None)),
        (lambda entry: entry.pop("causes"), lambda row: row.pop("cause")),
        (lambda entry: entry.pop("prompt_tokens"), lambda row: None),
    ],
)
def test_a_study_cannot_leave_out_the_diagnostics_that_its_format_has(in_the_summary, in_a_row):
    folder = Path(shutil.copytree(next(STUDIES.parent.glob("v5/project/outputs/kinds-*")), "study"))
    study, rows = load(folder)
    for entry in study["summary"]:
        in_the_summary(entry)
    for row in rows:
        in_a_row(row)
    forge(folder, study, rows)
    assert refused(folder)


@pytest.mark.parametrize("pattern", ["v1/recovery", "v5/project/outputs/kinds-*"])
def test_a_releases_count_of_inventions_is_checked_by_its_own_rule(pattern):
    folder = Path(shutil.copytree(next(STUDIES.parent.glob(pattern)), "study"))
    study, rows = load(folder)
    study["summary"][0]["inventions"] += 1
    forge(folder, study, rows)
    assert "summary.0.inventions" in recbench("verify", folder).expect(1).out


@pytest.mark.parametrize("edit", [lambda s: s.update(summary=[]), lambda s: s["routing"][0].update(scores={})])
def test_an_emptied_part_is_a_failure_and_no_crash(edit):
    folder = Path(shutil.copytree(STUDIES / "routing", "study"))
    study, rows = load(folder)
    edit(study)
    forge(folder, study, rows)
    assert "NOT INTACT" in recbench("verify", folder).expect(1).out
