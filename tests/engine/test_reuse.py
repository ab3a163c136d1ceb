from pathlib import Path

import pytest

from tests.support import own_system, recbench, replies, run


def test_identical_calls_run_once_and_stay_out_of_latency(server):
    first, second = run(*server.model(), "budget=300,600").summary.values()
    assert len(server.requests) == 4
    assert (first["reused_calls"], second["reused_calls"], second["latency_p50_s"]) == (0, 4, None)


@pytest.mark.parametrize(
    ("change", "reused"), [("budget=9", 2), ("run.cache=false", 0), ("model.max_new_tokens=9", 0), ("digest", 0)]
)
def test_the_development_cache_is_keyed_by_weights_and_settings(server, change, reused):
    command = [*server.model("ollama"), "family.n=2"]
    run(*command)
    if change == "digest":
        server.digest, change = "b" * 64, "budget=9"
    assert run(*command, change).summary["raw"]["reused_calls"] == reused


def test_a_holdout_never_uses_the_cache(server):
    Path("t.csv").write_text("context,question,answer\nc,q,a\n")
    command = [*server.model("ollama"), "family=records", "family.path=t.csv"]
    run(*command)
    assert run(*command, "phase=holdout").summary["raw"]["reused_calls"] == 0


def test_rerun_gives_the_same_protocol_and_takes_only_unhashed_overrides(server):
    first = run(*server.model(), "system=raw,truncate", "family.n=2")
    [protocol] = Path("protocols").glob("*.yaml")
    again = run("rerun", protocol, "paths.root=elsewhere", f"model.host={server.host}/v1", "run.in_flight=2")
    assert again.study["protocol_sha256"] == first.study["protocol_sha256"]
    assert replies(again) == replies(first)
    assert str(server.port) not in protocol.read_text().replace(first.study["protocol_sha256"], "")
    for override in ("family.n=3", "phase=holdout", "system=raw", "model.name=other"):
        assert "cannot change here" in run("rerun", protocol, override, code=2).err


def test_rerun_names_each_identity_that_drifted(server):
    Path("t.csv").write_text("context,question,answer\nc,q,a\n")
    system = own_system("mine", "compress = lambda text, question, budget: text")
    run(*server.model("ollama"), f"system={system}", "family=records", "family.path=t.csv")
    server.digest = "b" * 64
    Path("mine.py").write_text("compress = lambda text, question, budget: ''")
    Path("t.csv").write_text("context,question,answer\nc,q,b\n")
    error = run("rerun", *Path("protocols").glob("*.yaml"), code=2).err
    for key in (f"models.{server.name}.digest", "systems.mine.code_sha256", "families.records.source_sha256"):
        assert key in error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kind: raw", "kind: command\n      command: [touch, ran]", "never writes"),
        ("kind: recovery", "kind: plugin\n      plugin: evil.py", "code was not given"),
        ("kind: raw", "kind: !!python/object/apply:os.mkdir [ran]", "not plain YAML"),
        ("kind: raw", "kind: raw\n      _target_: os.mkdir", "no key system._target_"),
    ],
)
def test_nothing_in_a_protocol_is_executed(server, old, new, message):
    run(*server.model(), "family.n=1")
    Path("evil.py").write_text("open('ran', 'w')")
    Path("sent.yaml").write_text(next(Path("protocols").glob("*.yaml")).read_text().replace(old, new))
    assert message in recbench("rerun", "sent.yaml").expect(2).err
    assert not Path("ran").exists()
