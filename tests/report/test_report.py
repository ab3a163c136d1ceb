import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from recbench.config.arguments import literal
from recbench.report.explorer import _CHECKERS
from recbench.scorers.checkers import VERSIONS
from tests.support import recbench, run

HOSTILE = ["</script><b>", "=1+1", "|", "[red]", "${oc.env:HOME}", "\x1b[31m", "$\\frac$", "[a](http://b)"]
SPELT = [text.replace("\x1b", "\\x1b") for text in HOSTILE]


@pytest.fixture
def hostile(server):
    rows = [{"id": text, "context": f"<{n}>{text}", "question": "q", "answer": "a"} for n, text in enumerate(HOSTILE)]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    server.reply = lambda prompt: HOSTILE[int(re.search(r"<(\d)>", prompt)[1])]
    server.name = " ".join(HOSTILE) + server.name
    model = [*server.model(), f"model.name={literal(server.name)}"]
    return recbench(*model, "family=records", "family.path=t.jsonl", "-v", "tracking.enabled=false").expect(0)


@pytest.mark.real
def test_a_large_study_says_what_the_explorer_leaves_out(server, open_report, monkeypatch):
    monkeypatch.setattr("recbench.report.explorer.MAX_ROWS", 1000)
    Path("t.csv").write_text("context,question,answer\n" + "c,q,a\n" * 1050)
    page = open_report(
        recbench(*server.model(), "family=records", "family.path=t.csv", "tracking.enabled=false").expect(0).folder
    )
    assert "1000 of 1050 rows" in page.inner_text("main")
    page.fill("#find", "row-999")
    expect(page.locator("#count")).to_have_text("1 of 1000 rows.")


@pytest.mark.real
def test_hostile_text_stays_text_in_the_browser(hostile, open_report):
    page = open_report(hostile.folder)
    for entry, text in zip(page.locator("#rows details").all(), SPELT, strict=True):
        entry.locator("summary").click()
        expect(entry.locator("pre")).to_have_count(4)
        _, reply, prompt, _ = entry.locator("pre").all_text_contents()
        assert (entry.locator("summary span").nth(1).text_content(), reply) == (text, text)
        assert f">{text}\n" in prompt
    assert page.locator("b").count() == 0


def test_hostile_text_stays_text_in_the_terminal_markdown_and_csv(hostile):
    assert [(row["item_id"], row["reply"]) for row in hostile.rows] == [(text, text) for text in HOSTILE]
    assert "\x1b" not in hostile.out + hostile.err
    assert " ".join(SPELT) in hostile.out
    recbench("report", hostile.folder).expect(0)
    tokens = MarkdownIt().enable("table").parse((hostile.folder / "report.md").read_text())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert any(" ".join(SPELT) in child.content for child in inline)
    with (hostile.folder / "rows.csv").open(encoding="utf-8-sig") as file:
        fields = [(row["item_id"], row["reply"]) for row in csv.DictReader(file)]
    assert fields == [("'=1+1",) * 2 if text == "=1+1" else (text, text) for text in SPELT]


def test_the_report_can_describe_every_checker():
    assert VERSIONS.keys() - {"file"} <= _CHECKERS.keys()


def test_a_report_names_its_study_where_it_lies_and_no_folder_above_that(server, monkeypatch):
    folder = Path(shutil.move(run(*server.model(), "family.n=1").folder, "baselines/2027/main")).absolute()
    recbench("report", folder).expect(0)
    assert " recbench verify baselines/2027/main\n" in (folder / "report.md").read_text()
    monkeypatch.chdir("outputs")
    recbench("report", folder).expect(0)
    assert " recbench verify 2027/main\n" in (folder / "report.md").read_text()


def test_a_forged_study_gets_no_report(server):
    folder = run(*server.model(), "family.n=1").folder
    (folder / "rows.jsonl").write_text("")
    assert "not intact" in recbench("report", folder).expect(1).err
