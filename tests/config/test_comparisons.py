"""A study compares what it declares, and each side gives its own replies."""

from pathlib import Path

import pytest

from tests.config.support import refusal, write_config
from tests.support import recbench, run

pytestmark = pytest.mark.slow


def experiment(comparison, params="system: 'raw,bm25,truncate', system.bm25.trigger: 'model,always'"):
    text = f"phase: holdout\ncomparisons:\n  - {comparison}\nhydra: {{sweeper: {{params: {{{params}}}}}}}\n"
    write_config("experiment/mine", text)
    return "+experiment=mine"


@pytest.mark.parametrize(
    ("comparison", "overrides", "message"),
    [
        ("{a: bm25(trigger=alwys), b: truncate}", "", "Did you mean bm25(trigger=always)?"),
        ("{a: bm25(trigger=alwys), b: truncate}", "system=bm25,truncate", "Did you mean bm25(trigger=always)?"),
        ("{a: bm25(trigger=model), b: truncate}", "system.bm25.trigger=model,always", "which is not in this study"),
        ("{a: bm52, b: truncate}", "system=raw", "Did you mean bm25?"),
        ("{a: entroly, b: truncate}", "", "The study has raw, bm25, bm25(trigger=always), truncate"),
        (
            "{a: {model: granite}, b: {model: smollm2_135m}}",
            "model=granite_4_350m,smollm2_135m",
            "mean granite_4_350m?",
        ),
        ("{a: {budget: 30}, b: {budget: 600}}", "budget=300,600", "Did you mean 300?"),
        ("{a: raw, b: raw}", "", "fits no two cells"),
        ("{a: raw, b: bm25}", "system=raw,bm25 comparisons=[{a:raw,b:truncate}]", "which is not in this study"),
    ],
)
def test_a_comparison_that_names_no_cells_is_refused_before_anything_is_written(comparison, overrides, message):
    assert message in refusal(experiment(comparison), *overrides.split())
    assert [path.name for path in Path().iterdir()] == ["conf"]


@pytest.mark.parametrize(
    ("comparison", "params", "overrides"),
    [
        ("{a: bm25, b: truncate}", "system: 'bm25,truncate'", "system=raw,truncate"),
        ("{a: bm25(hits=1), b: bm25(hits=2)}", "system: bm25, system.hits: '1,2'", "system.hits=2"),
        ("{a: bm25(trigger=always), b: bm25}", "system: bm25, system.trigger: 'model,always'", "system.trigger=always"),
        ("{a: {budget: 1}, b: {budget: 2}}", "system: bm25, budget: '1,2'", "budget=3"),
        ("{a: {model: a}, b: {model: b}}", "model.name: 'a,b'", "model.name=a"),
        ("{a: bm25, b: raw}", "", "system=raw,truncate"),
    ],
)
def test_a_comparison_that_an_override_swept_away_gets_a_notice(comparison, params, overrides):
    err = recbench("--cfg", "job", experiment(comparison, params), overrides).expect(0).err
    assert "an override swept away the comparison" in err
    assert "every pair that differs in one axis is compared" in err


def test_the_comparisons_that_remain_are_the_only_ones(server):
    declared = experiment("{a: bm25, b: raw}\n  - {a: truncate, b: raw}", "system: 'raw,bm25,truncate'")
    outcome = run(declared, *server.model(), "system=raw,truncate", "budget=50,60", "family.n=1")
    assert "swept away the comparison of bm25 against raw" in outcome.err
    assert [each["a"] for each in outcome.study["comparisons"]] == ["truncate budget=50", "truncate budget=60"]


@pytest.mark.parametrize("kind", ["openai", "ollama"])
@pytest.mark.parametrize("phase", ["holdout", "development"])
def test_two_hosts_of_one_model_are_refused_with_the_holdout_sealed(server, other_server, kind, phase):
    error = refusal(*server.model(kind), f"model.host={server.host},{other_server.host}", f"phase={phase}")
    assert "differ only in model.host" in error
    assert server.requests == other_server.requests == list(Path().iterdir()) == []


def test_so_are_two_presets_that_differ_in_host_and_price(server, other_server):
    for name, each, price in (("a", server, 1), ("b", other_server, 2)):
        write_config(f"model/{name}", f"kind: openai\nname: {each.name}\nhost: {each.host}\nprice_input: {price}\n")
    assert "The models a and b differ only in model.host" in refusal("model=a,b")


def test_two_hosts_with_different_weights_are_both_asked(server, other_server):
    other_server.digest = "b" * 64
    run(*server.model("ollama"), f"model.host={server.host},{other_server.host}", "phase=holdout", "family.n=2")
    assert sorted(server.prompts) == sorted(other_server.prompts)
    assert len(server.requests) == 2
