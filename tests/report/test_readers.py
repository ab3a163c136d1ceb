"""What the reader of each kind of study must be able to do with its report, in Chromium."""

import json
import random
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from recbench import load
from recbench.report.answer import Answer
from tests.agent import agent, conversation, record
from tests.engine.test_judge import WRONG, judge, judged  # noqa: F401 (fixtures)
from tests.report.test_json_fields import TWO_PROMPTS, study_of
from tests.report.test_labels import marked, read_back, sheet_of
from tests.support import own_items, own_pipeline, own_system, recbench, run

SMALL_PHONE = {"width": 375, "height": 667}
PRICES = [
    "model.price_input=3",
    "model.price_cached_input=0.3",
    "model.price_cache_write=3.75",
    "model.price_output=15",
]
SPENDS = """
def answer(context, question, llm, report_usage):
    report_usage(prompt_tokens=10, cost=0.002)
    return llm(question).text
"""
REWRITE = """
def rewrite(messages):
    short = [each | {"content": each["content"].replace("Ship", "<b>Send</b>")} for each in messages[1:2]]
    return [*short, *messages[2:], {"role": "user", "content": "Go on."}]
"""


@pytest.fixture
def report_of(open_report):
    def opened(folder, viewport=None):
        recbench("report", folder, "--format", "html").expect(0)
        page = open_report(folder)
        page.set_viewport_size(viewport or page.viewport_size)
        page.reload()
        return page

    return opened


def first_screen(page):
    """Requires each verdict and next step to be in sight, and returns the steps."""
    for part in page.locator(".headline, .next").all():
        expect(part).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= SMALL_PHONE["width"]
    return page.locator(".next").all_inner_texts()


def open_a_difference(page):
    page.get_by_role("region", name="Paired comparisons").get_by_role("link").first.click()
    page.locator("#rows summary").first.click()
    expect(page.locator(".replies section")).to_have_count(3)


@pytest.mark.real
@pytest.mark.parametrize(
    ("margin", "verdict", "step"),
    [
        (0.7, "Claim", "recbench verify"),
        (0.4, "No claim: not enough", "larger holdout"),
        (0.2, "No claim: worse", "keep raw"),
    ],
)
def test_a_holdout_has_its_verdict_and_next_step_on_a_phones_first_screen(server, report_of, margin, verdict, step):
    server.agent = agent
    design = ["system=raw,mask_history", "system.keep=1", "phase=holdout", f"policy.margin={margin}", *PRICES]
    page = report_of(run(*server.model(), *record(30), *design).folder, SMALL_PHONE)
    [shown] = first_screen(page)
    assert step in shown and page.inner_text(".headline").startswith(verdict)
    assert "lost on tool “ship”" in page.inner_text("#answer")
    page.get_by_text("The evidence").click()
    expect(page.get_by_text("Covers:")).to_be_visible()


@pytest.mark.real
def test_a_judged_claim_shows_the_judges_reason_and_then_what_the_labels_say(judged, report_of):  # noqa: F811
    folder = run(*judged, "phase=holdout", "policy.margin=0.3").folder
    page = report_of(folder, SMALL_PHONE)
    [step] = first_screen(page)
    assert "recbench label" in step
    open_a_difference(page)
    assert page.locator(".replies pre").all_text_contents()[:3] == ["thing13x", "A thing0x!", WRONG]

    rows = sheet_of(folder)
    for filled, is_right, finding, expected in [
        (rows[:2], lambda row, reply: True, "neither confirm", "mark 46 more rows"),
        (rows, lambda row, reply: True, "labels confirm", "recbench verify"),
        (rows, lambda row, reply: "holds" in reply, "labels contradict", "do not rely"),
    ]:
        read_back(folder, marked(filled, is_right))
        page = report_of(folder, SMALL_PHONE)
        expect(page.locator(".headline", has_text=finding)).to_be_in_viewport(ratio=1)
        [step] = page.locator(".next").all_inner_texts()
        assert expected in step


@pytest.mark.real
def test_a_turn_shows_the_three_actions_and_what_the_system_removed(server, report_of):
    server.agent = agent
    design = ["system=raw,mask_history", "system.keep=1", "family.n=6", "policy.margin=0.1"]
    page = report_of(run(*server.model(), *record(20), *design).folder)
    open_a_difference(page)
    recorded, own, rivals = (text.replace(" ", "") for text in page.locator(".replies pre").all_text_contents())
    assert recorded == rivals != own == 'ship({"code":"unknown"})'
    expect(page.locator(".why")).to_contain_text("Wrong or missing: code.")

    masked, raw = page.locator("#rows .columns section").all()
    messages = conversation(int(re.search(r"K(\d+)", recorded)[1]))
    expect(masked.locator("h4")).to_have_text(["Tool result, changed", "Assistant calls a tool", "Tool result"])
    expect(masked.locator("pre del")).to_have_text(messages[3]["content"])
    expect(raw.locator("pre del, pre ins")).to_have_count(0)
    masked.locator(".fold summary").first.click()
    expect(masked.locator(".fold h4")).to_have_text(
        ["Tools offered", "System message", "User", "Assistant calls a tool"]
    )


@pytest.mark.real
def test_a_rewritten_turn_is_held_against_the_recording_without_a_raw_side(server, open_report):
    own_system("reworded", REWRITE)
    Path("mine.py").write_text("check = lambda reply, expected: reply == expected")
    design = ["system=reworded", "family.n=3", "family.checker=mine.py", "tracking.enabled=false"]
    page = open_report(recbench(*server.model(), *record(20), *design).expect(0).folder)
    page.locator("#rows summary").first.click()
    expect(page.locator(".turn h4")).to_have_text(["System message, removed", "User, changed", "User, added"])
    assert page.locator("pre ins").all_text_contents() == ["<b>Send</b>", "Go on."]
    assert page.locator("pre del").all_text_contents()[1:] == ["Ship"]
    assert page.locator("#rows b").count() == 0


@pytest.mark.real
def test_each_turn_holds_all_that_was_sent_and_a_diff_spells_both_its_texts(server, report_of):
    server.agent = agent
    design = ["system=raw,mask_history", "system.keep=1", "family.n=6", "policy.stop_early=true", "policy.margin=0.1"]
    folder = run(*server.model(), *record(20), *design).folder
    page, rows = report_of(folder), load(folder).rows()
    shown = page.evaluate("rows.map((row) => [row.turns, row.sent, recorded[row.item]].map(turnsOf))")
    for (turns, sent, recorded), [call], system in zip(shown, rows.calls, rows.system, strict=True):
        assert len(turns) == len(call["messages"]) + 2  # with the tools and the reply
        pairs = zip(turns[1:], call["messages"], strict=False)
        assert all(turn["text"] == each["content"] for turn, each in pairs if each["content"])
        assert sent == turns[:-1] and (system != "raw" or sent == recorded)

    rng, words = random.Random(0), ["a", "b", "語", "😀", " ", "\n", '"', "12"]
    for size in [0, 1, *range(2, 60), 3000, 60_000]:
        before = rng.choices(words, k=size)
        after = [rng.choice(words) if rng.random() < 0.1 else word for word in before if rng.random() < 0.7]
        texts = ["".join(before), "".join(after)]
        pieces = page.evaluate("(texts) => textChanges(...texts)", texts)
        assert ["".join(text for tag, text in pieces if tag != other) for other in ("ins", "del")] == texts


@pytest.mark.real
def test_a_json_miss_names_its_fields_and_the_field_that_lost_leads_the_table(server, report_of):
    answers = [{"n": at, "to": {"city": "Oslo", "floor": at % 2}} for at in range(12)]

    def reply(answer, prompt):
        return json.dumps(answer | ({"to": {"city": "Oslo", "floor": 0}} if prompt == "short" else {}))

    page = report_of(study_of(server, answers, reply, TWO_PROMPTS).folder)
    slices = page.get_by_role("region", name="By slice").locator("tbody th").all_text_contents()
    assert slices[:2] == ["JSON field “to”", "JSON field “to.floor”"]
    open_a_difference(page)
    expect(page.locator(".why")).to_contain_text("Wrong or missing: to.floor.")


def priced_study(server, *overrides):
    """Each of four prompts has 2,000 tokens and 3 of output. They share a long document, so three read the cache."""
    server.usage = lambda body: (2000, 3)
    items = own_items(*(f"{'word ' * 2000},What is {number}?,a" for number in range(4)))
    return run(*server.model(), *items, *overrides)


@pytest.mark.parametrize(
    ("prices", "paid"),
    [
        (PRICES, {"cache reads", "cache writes", "output"}),
        (PRICES[:2], {"uncached input", "cache reads"}),
        ([PRICES[0], PRICES[3]], {"uncached input", "output"}),
        (
            [*PRICES, "model.price_tiers=[{above:1500,price_output:30,price_cache_write:9}]"],
            {"cache reads", "cache writes", "output"},
        ),
    ],
    ids=["every price", "writes at the input's price", "no cache", "a tier"],
)
def test_the_parts_of_a_bill_add_up_to_it(server, prices, paid):
    outcome = priced_study(server, *prices, "repeats=2")
    [entry], [parts] = outcome.study["summary"], Answer(load(outcome.folder)._stored, outcome.folder).bills.values()
    assert sum(parts.values()) == pytest.approx(1000 * entry["cost"] / entry["n"])
    assert {part for part, amount in parts.items() if amount} == paid
    if prices == PRICES:
        assert parts["output"] == pytest.approx(3 * 15 / 1000)
        assert parts["cache reads"] / 0.3 + parts["cache writes"] / 3.75 == pytest.approx(2000 / 1000)


@pytest.mark.real
def test_a_priced_sweep_shows_accuracy_against_money_and_where_each_bill_goes(server, report_of):
    own_pipeline(SPENDS)
    page = report_of(priced_study(server, *PRICES, "system=raw,mine").folder)
    assert page.locator("figure h2").all_text_contents()[:2] == ["Accuracy against cost", "Where the bill goes"]
    legend = page.locator("figure", has_text="Where the bill goes").locator("[id^=legend] text").all_text_contents()
    assert legend == ["cache reads", "cache writes", "output", "self-reported"]
    table = page.get_by_role("region", name="The bill in parts")
    assert (
        table.locator("td:nth-child(2)").all_text_contents()
        == page.locator("#results td:nth-child(3)").all_text_contents()
    )
    assert table.locator("td:last-child").all_text_contents() == ["$0.00", "$2.00"]
