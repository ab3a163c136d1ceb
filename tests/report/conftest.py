import contextlib

import pytest
from playwright.sync_api import sync_playwright

from tests.scripted import ScriptedServer
from tests.support import program, recbench
from tests.sweep import SWEEP, reader, write_tickets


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


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Four systems and three budgets, with its report and its MLflow runs."""
    server = ScriptedServer()
    server.reply = reader
    with contextlib.chdir(tmp_path_factory.mktemp("sweep")):
        write_tickets()
        outcome = recbench(*server.model(), *SWEEP).expect(0)
    server.stop()
    return outcome
