"""Runs the manual. A block with a title is written to that file, and each line of an `sh` block is run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from recbench import load
from recbench.cli.parser import COMMANDS
from scripts.reference import TARGET, reference
from tests.agent import record
from tests.logs import access_log
from tests.manual import BLOCK, commands_of, write_the_tutorials_log
from tests.support import REPOSITORY, program, recbench, shared

PAGES = [REPOSITORY / f"{name}.md" for name in ("README", "CONTRIBUTING", "CHANGELOG")]
PAGES += sorted(REPOSITORY.glob("docs/*.md"))
WITH_COMMANDS = [page for page in PAGES if "```sh" in page.read_text("utf-8") and page.stem != "log"]


def follow(page, smaller):
    """`smaller` gives the overrides that shrink a study. `STUDY` stands for the latest one."""
    latest = None
    for language, title, body in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body, "utf-8")
        for name, *arguments in commands_of(body) if language == "sh" else ():
            arguments = [word.replace("STUDY", str(latest and latest.folder)) for word in arguments]
            is_study = arguments[:1] and arguments[0] not in COMMANDS
            if name.startswith("scripts/"):
                extra = smaller(arguments) if is_study else ["--version"]
                subprocess.run([REPOSITORY / name, *arguments, *extra], check=True)
            elif name != "recbench":
                raise AssertionError(f"No test runs the command {name}.")
            elif "hydra/launcher=submitit_slurm" in arguments:  # test_launchers has the cluster
                program("sbatch")
                recbench(*arguments, "--cfg", "job").expect(0)
            elif is_study:
                latest = recbench(*arguments, *smaller(arguments)).expect(0)
            else:
                recbench(*arguments).expect(0)
    return latest


def follow_the_section(name, heading, *smaller):
    """One section of a page, on the real default model."""
    page, text = Path("section.md"), (REPOSITORY / f"docs/{name}.md").read_text("utf-8")
    page.write_text(text.split(f"\n## {heading}\n")[1].partition("\n## ")[0], "utf-8")
    return follow(page, lambda _: smaller)


@pytest.mark.real
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda p: p.stem)
def test_the_commands_of_a_page_run(page, server):
    def smaller(arguments):
        if any(each.startswith("model=constant") for each in arguments):
            return ["tracking.enabled=false"]
        kind = next((each[6:] for each in arguments if each in ("model=ollama", "model=vllm")), "openai")
        feed = [f"family.research.path={shared('arxiv')}"] if "+experiment=routing" in " ".join(arguments) else []
        is_real = "+experiment=real_" in " ".join(arguments)  # test_rivals runs the systems that load an encoder
        data = [f"family.path={shared('data')}", "system=raw,entroly,headroom,summary,mask"] if is_real else []
        has_a_margin = "phase=holdout" in arguments and any("policy.margin" in each for each in arguments)
        margin = ["policy.margin=0.99"] if has_a_margin else []  # a holdout that is too small for it is refused
        judge = (
            [each.replace("model", "judge", 1) for each in server.model()]
            if "family.checker=judge" in arguments
            else []
        )
        return [*server.model(kind), "family.n=1", "tracking.enabled=false", *feed, *data, *margin, *judge]

    Path("access.log").write_text(access_log())
    Path("examples").symlink_to(REPOSITORY / "examples")
    write_the_tutorials_log()
    record(20)
    follow(page, smaller)


@pytest.mark.real
def test_a_new_users_csv_and_compressor_give_a_verified_comparison_in_mlflow():
    outcome = follow_the_section("own-system", "A function")
    assert [(each["a"], each["b"], each["n"]) for each in outcome.study["comparisons"]] == [("keep_errors", "bm25", 3)]
    assert outcome.summary["keep_errors"]["correct"] > 0
    assert "Verified: intact" in outcome.out
    assert "Compare the cells" in outcome.out


@pytest.mark.real
def test_a_pipeline_with_a_tool_loop_is_compared_with_raw_verified_and_replayed():
    outcome = follow_the_section("own-system", "A pipeline", "family.n=1")
    [comparison] = outcome.study["comparisons"]
    assert (comparison["a"], comparison["b"]) == ("lookup", "raw")
    assert comparison["token_ratio"] < 0.75
    assert any(row["correct"] and row["calls"][0]["tool_calls"] for row in outcome.rows)


@pytest.mark.real
def test_the_python_example_runs():
    follow_the_section("python", "The API")
    done = subprocess.run([sys.executable, "first_study.py"], stdout=subprocess.PIPE, text=True, check=True)
    assert "truncate" in done.stdout


def test_the_reference_is_current():
    assert TARGET.read_text("utf-8") == reference(), "run python scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if page.name not in readme] == []


@pytest.mark.parametrize(("name", "page"), [("warehouse", "README.md"), ("log", "docs/log.md")])
def test_a_committed_study_is_intact_and_is_what_its_page_shows(name, page):
    folder = REPOSITORY / "examples/studies" / name
    study = load(folder)
    assert study.verify()
    blocks = BLOCK.findall((REPOSITORY / page).read_text("utf-8"))
    [shown] = [body for _, _, body in blocks if body.startswith("Claim: ")]
    printed = recbench("report", folder, "--format", "text").expect(0).out
    assert [line for line in shown.splitlines() if line not in printed] == []
    commands = [words[1:] for language, _, body in blocks if language == "sh" for words in commands_of(body)]
    assert [word for word in study.command if not word.startswith("model.dtype=")] in commands
