import csv
import json
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from recbench.config.shorthands.values import literal
from tests.support import PROGRAM, free_port, own_system, program, recbench, run, serving

HOSTILE = ["</script><b>", "=1+1", "|", "[red]", "${oc.env:HOME}", "\x1b[31m", "$\\frac$", "[a](http://b)"]
SPELT = [text.replace("\x1b", "\\x1b") for text in HOSTILE]


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture
def open_report(browser):
    """Opens a study's report, and afterwards requires no console error and no request but the file."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    yield lambda folder: page.goto((folder / "report.html").as_uri()) and page
    page.close()
    assert problems == []


@pytest.fixture
def hostile(server):
    rows = [{"id": text, "context": f"<{n}>{text}", "question": "q", "answer": "a"} for n, text in enumerate(HOSTILE)]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    server.reply = lambda prompt: HOSTILE[int(re.search(r"<(\d)>", prompt)[1])]
    server.name = " ".join(HOSTILE) + server.name
    model = [*server.model(), f"model.name={literal(server.name)}"]
    return recbench(*model, "family=records", "family.path=t.jsonl", "tracking.enabled=false").expect(0)


@pytest.mark.real
def test_the_filters_work_by_keyboard_and_at_phone_width(server, open_report):
    sweep = ["system=raw,truncate,bm25", "family=recovery,logic", "family.n=3", "tracking.enabled=false"]
    outcome = recbench(*server.model(), *sweep).expect(0)
    page = open_report(outcome.folder)
    assert page.locator("figure svg").count() == 5
    wrong = sum(not row["correct"] for row in outcome.rows)
    for name, value, count in [
        ("show", "wrong", wrong),
        ("show", "discordant", 9),
        ("system", "truncate", 3),
        ("family", "logic", 0),
    ]:
        page.select_option(f"#{name}", value)
        expect(page.locator("#count")).to_have_text(f"{count} of 18 rows.")
    page.select_option("#family", "recovery")
    page.focus("#find")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#rows h3")).to_have_text([re.compile("truncate.*✗"), re.compile("raw.*✓")])
    assert outcome.rows[0]["expected"] in page.locator("#rows pre mark").all_inner_texts()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.real
def test_a_large_study_says_what_the_explorer_leaves_out(server, open_report):
    Path("t.csv").write_text("context,question,answer\n" + "c,q,a\n" * 10_050)
    page = open_report(
        recbench(*server.model(), "family=records", "family.path=t.csv", "tracking.enabled=false").expect(0).folder
    )
    assert "10000 of 10050 rows" in page.inner_text("main")
    page.fill("#find", "row-9999")
    expect(page.locator("#count")).to_have_text("1 of 10000 rows.")


@pytest.mark.real
def test_hostile_text_stays_text_in_the_browser(hostile, open_report):
    page = open_report(hostile.folder)
    for entry, text in zip(page.locator("#rows details").all(), SPELT, strict=True):
        entry.locator("summary").click()
        expect(entry.locator("pre")).to_have_count(2)
        reply, context = entry.locator("pre").all_text_contents()
        assert (entry.locator("summary span").nth(1).text_content(), reply, context[3:]) == (text, text, text)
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


def test_a_forged_study_gets_no_report(server):
    folder = run(*server.model(), "family.n=1").folder
    (folder / "rows.jsonl").write_text("")
    assert "not intact" in recbench("report", folder).expect(1).err


@pytest.mark.real
def test_the_printed_link_opens_mlflows_comparison_of_a_sweep(server, browser):
    system = own_system("head", "compress = lambda text, question, budget: text[:budget]")
    outcome = recbench(*server.model(), f"system=raw,{system}", "budget=300,600", "family.n=2").expect(0)
    link, port = re.search(r"http://127.0.0.1:5000(\S+)", outcome.out)[1], free_port()
    with serving([*PROGRAM, "ui", "--port", port], port) as host:
        page = browser.new_page(viewport={"width": 1400, "height": 1600})
        page.goto(host + link, timeout=120_000)
        for text in ("Comparing 4 Runs", "head budget=600", "billed_ratio"):
            expect(page.get_by_text(text).first).to_be_attached(timeout=60_000)
        page.screenshot(path="mlflow.png")
        page.close()
        # The same server, as a tracking server.
        remote = recbench("log", outcome.folder, f"tracking.uri={host}").expect(0)
        assert f"{host}/#/compare-runs" in remote.out


@pytest.mark.real
def test_a_real_tracking_server_gets_params_metrics_and_artifacts(server, monkeypatch):
    from recbench.report.tracking import QUIET

    for name, value in {**QUIET, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}.items():
        monkeypatch.setenv(name, value)
    import mlflow

    port = free_port()
    command = [PROGRAM[0], "-m", "mlflow", "server", "--backend-store-uri", "sqlite:///remote.db", "--workers", 1]
    with serving([*command, "--host", "127.0.0.1", "--port", port], port) as host:
        client = mlflow.MlflowClient(host)
        client.search_experiments()
        outcome = recbench(*server.model(), "system=raw,bm25", "family.n=2", f"tracking.uri={host}").expect(0)
        experiment = client.get_experiment_by_name("adhoc").experiment_id
        parent, raw, bm25 = client.search_runs([experiment], order_by=["start_time"])
        assert (raw.info.run_name, bm25.data.tags["mlflow.parentRunId"]) == ("raw", parent.info.run_id)
        assert {"model", "system", "family", "budget", "seed"} <= raw.data.params.keys()
        assert raw.data.metrics.keys() == bm25.data.metrics.keys()
        assert raw.data.metrics["accuracy"] == outcome.summary["raw"]["accuracy"]
        files = {each.path for each in client.list_artifacts(parent.info.run_id)}
        assert files == {"study.json", "rows.jsonl", "report.html", next(Path("protocols").glob("*.yaml")).name}
        table = client.load_table(experiment, "rows.json", [raw.info.run_id])
        assert list(table["reply"]) == [row["reply"] for row in outcome.rows[:2]]
    assert not Path("mlruns/mlflow.db").exists()
