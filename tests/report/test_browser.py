"""The report as its reader meets it, in Chromium."""

import json
import re
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.scripted import Calls
from tests.support import own_items, recbench
from tests.sweep import reader, write_tickets

pytestmark = pytest.mark.real
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


def overlap(a, b):
    across = a["x"] < b["x"] + b["width"] and b["x"] < a["x"] + a["width"]
    return across and a["y"] < b["y"] + b["height"] and b["y"] < a["y"] + a["height"]


def middle(box):
    return complex(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def counts(page):
    """The items that both sides ran, and A's wins and losses."""
    found = re.search(r"of (\d+) items that both ran.*wins (\d+) and loses (\d+)", page.inner_text("#count"))
    return tuple(map(int, found.groups()))


def click_each_comparison(page, study):
    links = page.get_by_role("region", name="Paired comparisons").get_by_role("link").all()
    assert len(links) == len(study["comparisons"]) > 0
    for link, comparison in zip(links, study["comparisons"], strict=True):
        link.click()
        assert counts(page) == (comparison["n"], comparison["a_only"], comparison["b_only"])


def test_the_first_screen_has_the_pick_its_saving_and_the_plot(sweep, open_report):
    page = open_report(sweep.folder)
    page.set_viewport_size(LAPTOP)
    expect(page.locator(".headline")).to_have_text(sweep.out.splitlines()[0])
    assert re.search(r"bm25 at 150.*\d+% fewer tokens", page.inner_text(".headline"))
    plot, table = page.locator(".opening svg"), page.locator("#results table")
    assert page.inner_text(".opening figure h2") == "Accuracy against tokens"
    for part in (page.locator(".headline"), plot, table):
        expect(part).to_be_in_viewport(ratio=1)
    assert table.bounding_box()["x"] > plot.bounding_box()["x"] + plot.bounding_box()["width"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_plot_has_a_named_coloured_line_for_each_system(sweep, open_report, scheme):
    page = open_report(sweep.folder)
    page.emulate_media(color_scheme=scheme)
    plot = page.locator(".opening svg")
    stroke = "node => getComputedStyle(node).stroke"
    colours = [plot.locator(f"#series-{number} > path").evaluate(stroke) for number in range(4)]
    assert len({*colours, page.evaluate("getComputedStyle(document.body).backgroundColor")}) == 5
    assert plot.locator("#legend_1 text").all_text_contents() == ["raw", "head", "truncate", "bm25"]
    assert [each.evaluate(stroke) for each in plot.locator("#legend_1 > g > path").all()] == colours
    points = [[middle(each.bounding_box()) for each in plot.locator(f"#series-{n} use").all()] for n in range(4)]
    assert [len(own) for own in points] == [1, 3, 3, 3]

    texts = plot.locator("text").all()
    assert not any(overlap(a, b) for a, b in combinations([each.bounding_box() for each in texts], 2))
    labels = plot.locator("#axes_1 > g > text").all()
    assert len(labels) >= 6
    for label in labels:
        own = points[colours.index(label.evaluate("node => getComputedStyle(node).fill"))]
        place = middle(label.bounding_box())
        nearest = min(abs(point - place) for line in points for point in line)
        assert abs(own[["150", "300", "600"].index(label.text_content())] - place) == pytest.approx(nearest, abs=1)


def test_a_click_on_a_comparison_opens_its_two_cells_with_the_counts_of_the_table(sweep, open_report):
    page = open_report(sweep.folder)
    click_each_comparison(page, sweep.study)
    page.get_by_role("link", name="raw budget=150 against bm25 budget=150").click()
    expect(page.locator("#filters")).to_be_in_viewport()
    _, wins, losses = counts(page)
    assert wins > 0 and losses > 0
    expect(page.locator("#rows .part")).to_have_text(["A wins", "A loses"])
    for show, count, verdicts in [("wins", wins, "A✓ rightB✗"), ("losses", losses, "A✗ .*B✓")]:
        page.select_option("#show", show)
        expect(page.locator("#rows summary")).to_have_text([re.compile(verdicts)] * count)
    page.focus("#find")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".replies h3")).to_have_text(
        ["Expected", re.compile("raw budget=150"), re.compile("bm25 budget=150")]
    )


@pytest.mark.parametrize(
    "design",
    [
        ["seed=1,2", "repeats=2", "family.sample=40"],
        ["policy.margin=0.3", "policy.stop_early=true", "family.checker=f1", "comparisons=[{a:head,b:raw}]"],
    ],
    ids=["pooled seeds and repeats", "graded and stopped early"],
)
def test_the_explorer_counts_as_the_comparisons_do(server, open_report, design):
    write_tickets()
    server.reply = reader
    sweep = ["system=raw,head,bm25", "budget=150", "family=records", "family.path=tickets.csv", *design]
    outcome = recbench(*server.model(), *sweep, "tracking.enabled=false").expect(0)
    click_each_comparison(open_report(outcome.folder), outcome.study)


def test_the_filters_live_in_the_address(sweep, open_report):
    page = open_report(sweep.folder)

    def state():
        controls = [page.input_value(f"#{name}") for name in ("a", "b", "show", "find")]
        return controls, page.inner_text("#count"), page.locator("#rows summary").all_inner_texts()

    states = [state()]
    for step in (
        lambda: page.select_option("#a", label="truncate budget=150"),
        lambda: page.click("#next"),
        lambda: page.select_option("#b", label="raw budget=150"),
        lambda: page.select_option("#show", "losses"),
        lambda: page.locator("#find").press_sequentially("t1"),
    ):
        step()
        assert state() != states[-1]
        states.append(state())
    page.get_by_role("link", name="Items", exact=True).click()
    page.reload()
    assert state() == states.pop()
    while states:
        page.go_back()
        expect(page.locator("#count")).to_have_text(states[-1][1])
        assert state() == states.pop()


def test_a_miss_shows_its_messages_its_tool_calls_and_why_it_was_wrong(server, open_report):
    lines = " ".join(f"Crate {number} weighs {100 + number} kg." for number in range(40))
    items = own_items(f"{lines},What does crate 7 weigh?,107")
    server.reply = lambda text: Calls("search_omitted", {"query": "Crate 7"}) if "?" in text else "It is 107 kg."
    overrides = ["system=mask", "prompt.system=Be brief.", "tracking.enabled=false"]
    page = open_report(recbench(*server.model(), *items, *overrides).expect(0).folder)
    expect(page.locator("#rows summary")).to_contain_text("bad format")
    page.click("#rows summary")
    expect(page.locator(".why")).to_contain_text("contains the answer, in a form that the checker does not accept")
    expect(page.locator(".why")).to_contain_text("the checker exact, version 3: the whole reply must be the answer")
    turns = list(zip(*(page.locator(f".turn {tag}").all_text_contents() for tag in ("h4", "pre")), strict=True))
    sent = server.requests[-1][0]["messages"]
    assert all(any(each["content"] == text for _, text in turns) for each in sent if each["content"])
    assert turns[-3:] == [
        ("Model calls a tool", f"search_omitted({json.dumps({'query': 'Crate 7'})})"),
        ("Tool result", sent[-1]["content"]),
        ("Model", "It is 107 kg."),
    ]


def test_the_heading_names_data_model_and_versions_and_each_table_explains_its_terms(sweep, open_report):
    page = open_report(sweep.folder)
    heading, protocol = page.inner_text("header"), sweep.study["protocol"]
    assert "tickets.csv (62 items" in heading
    assert all(pin["settings"]["name"] in heading for pin in protocol["models"].values())
    assert all(f"{name} {pin['version']}" in heading for name, pin in protocol["systems"].items())
    plain_words = {"right", "correct", "95% interval", "calls", "output tokens", "of them reasoning", "a against b"}
    explained_with_a_neighbour = {"b only", "95th pct s"}
    for table in page.locator(".scrolls").all():
        columns = {re.sub(r" \([\d.]+%\)", "", text) for text in table.locator("thead th").all_text_contents()}
        terms = set(table.locator("xpath=following-sibling::dl[1]//dt").all_text_contents())
        assert columns - terms <= plain_words | explained_with_a_neighbour


def test_at_phone_width_rows_keep_their_names_and_plots_are_legible(sweep, open_report):
    page = open_report(sweep.folder)
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for table in page.locator(".scrolls").all():
        table.evaluate("node => node.scrollLeft = node.scrollWidth")
        name, last = (table.locator("tbody tr").first.locator(cell).last.bounding_box() for cell in ("th", "td"))
        assert 0 <= name["x"] < name["x"] + name["width"] <= last["x"] + 1
    drawn_size = "nodes => nodes.map(node => parseFloat(getComputedStyle(node).fontSize) * node.getScreenCTM().a)"
    upright = page.locator("svg text:not([transform*='rotate(-90'])")
    assert min(upright.evaluate_all(drawn_size)) >= 12
    right_edges = upright.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().right)")
    assert max(right_edges) <= PHONE["width"]


def test_a_study_of_several_families_has_every_plot_and_a_filter_by_family(server, open_report):
    sweep = ["system=raw,truncate,bm25", "family=recovery,logic", "family.n=3", "tracking.enabled=false"]
    outcome = recbench(*server.model(), *sweep).expect(0)
    page = open_report(outcome.folder)
    assert page.locator("figure svg").count() == 5
    page.select_option("#show", "wrong")
    page.select_option("#family", "recovery")
    wrong = [row for row in outcome.rows if row["family"] == "recovery" and not row["correct"]]
    expect(page.locator("#count")).to_have_text(f"{len(wrong)} of 18 rows.")


def test_the_report_of_a_study_of_the_first_format_works(open_report):
    folder = Path(__file__).parents[1] / "formats/v1/recovery"
    recbench("report", folder, "--output", ".").expect(0)
    click_each_comparison(open_report(Path.cwd()), json.loads((folder / "study.json").read_bytes()))
