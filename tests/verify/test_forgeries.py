"""Forgeries that are consistent in themselves, since the engine's own code wrote them after it was tampered with."""

from dataclasses import replace
from unittest import mock

import pytest

from recbench.analysis import conclusions
from recbench.analysis.betting import StoppingRule
from recbench.engine.work import Work
from tests.engine.doors import doors
from tests.support import forge, load, recbench, run

STOP = "policy.stop_early=true"


def failures(*command):
    outcome = run(*command, code=1)
    assert outcome.study["claims"]
    return recbench("verify", outcome.folder).expect(1).out


def test_a_margin_that_was_widened_after_the_run(server):
    outcome = run(*doors(server, 12), "policy.margin=0.3")
    wider = run(*doors(server, 12), "policy.margin=0.4", "paths.root=other")
    study, rows = load(outcome.folder)
    forge(outcome.folder, study | {key: wider.study[key] for key in ("comparisons", "claim_data", "claims")}, rows)
    out = recbench("verify", outcome.folder).expect(1).out
    assert "comparisons.0.margin: says 0.4, but should be 0.3" in out
    assert "comparisons.0.p_exact" in out


def test_questions_on_one_document_that_were_made_groups_of_their_own(server):
    def with_own_group(work, row=Work.row):
        work.item = replace(work.item, group=work.item.id)
        return row(work)

    with mock.patch.object(Work, "row", with_own_group):
        assert "group: says 'row-1'" in failures(*doors(server, 2, questions=5, lost=lambda _: True))


@pytest.mark.parametrize("groups", [6, 12], ids=["too soon", "too late"])
def test_a_stop_at_another_group(server, groups):
    command = [*doors(server, 20, lost=lambda _: True), STOP]
    with mock.patch.object(StoppingRule, "is_over", lambda rule, **_: rule.groups_left == 20 - groups):
        folder = run(*command, code=1).folder
    assert f"has {groups} rows of raw, but the stopping rule asks for" in recbench("verify", folder).expect(1).out


def test_groups_that_were_taken_in_another_order(server):
    outcome = run(*doors(server, 20, lost=lambda _: True), STOP)
    study, rows = load(outcome.folder)
    forge(outcome.folder, study, [*rows[:8][::-1], *rows[8:][::-1]])
    assert "item_id: says" in recbench("verify", outcome.folder).expect(1).out


def test_a_saving_that_was_made_larger(server):
    def halved(*arguments, figures=conclusions._bill_figures):
        found = figures(*arguments)
        return found | {key: found[key] / 2 for key in ("token_ratio", "token_ratio_low", "token_ratio_high", "a_cost")}

    with mock.patch.object(conclusions, "_bill_figures", halved):
        out = failures(*doors(server, 12), "policy.margin=0.4", "model.price_input=1")
    assert all(f"comparisons.0.{key}: says" in out for key in ("token_ratio", "token_ratio_high", "a_cost"))
