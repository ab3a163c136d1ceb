"""The command that a development sweep prints. Each test runs it as it was printed."""

import json
import re
import shlex
from pathlib import Path

import pytest

import recbench as api
from tests.config.support import write_config
from tests.logs import json_lines
from tests.support import own_system, recbench
from tests.support import run_with_next_step as run
from tests.sweep import reader, write_tickets

pytestmark = pytest.mark.slow

FILE = ["family=records", "family.path=tickets.csv"]


@pytest.fixture
def model(server):
    write_tickets(development=8, holdout=40)
    server.reply = reader
    return server.model()


def confirmed(development):
    """The holdout, which must make one comparison, on as many groups as were announced."""
    holdout = run(*development.confirm_command)
    assert holdout.study["protocol"]["phase"] == "holdout"
    [result] = holdout.study["comparisons"]
    sizes = re.findall(r"(?:That runs|That runs up to|it has) (\d+) items(?: in (\d+) groups)?", development.out)
    items, groups = sizes[-1]
    assert result["planned_groups"] == int(groups or items)
    return holdout


def test_it_keeps_the_picks_swept_settings_and_drops_those_of_the_others(model):
    sweep = ["system=raw,head,bm25", "budget=150,300", "system.bm25.chunk_tokens=20,60", "system.head.workers=2"]
    development = run(*model, *FILE, *sweep, "family.n=8", "policy.margin=0.2", "regression.gates=true")
    name = re.search(r"of raw: (bm25\(chunk_tokens=(\d+)\)) at 150", development.out)
    holdout = confirmed(development)
    protocol = holdout.study["protocol"]
    assert [(cell["system"], cell["budget"]) for cell in protocol["cells"]] == [("raw", "150"), ("bm25", "150")]
    assert protocol["systems"]["bm25"]["settings"] == development.study["protocol"]["systems"][name[1]]["settings"]
    assert protocol["families"]["records"]["n"] == 40
    assert "bm25 can replace raw" in holdout.out.splitlines()[0]
    assert "has no effect" not in holdout.err


def test_it_replaces_an_experiments_sweep_size_and_comparisons(model):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/mine.yaml").write_text(
        "budget: 150\nfamily: {sample: 8}\nsystem: {options: {level: 1}}\nregression: {gates: true}\n"
        "hydra: {sweeper: {params: {system: 'raw,bm25,other'}}}\ncomparisons: [{a: other, b: bm25, margin: 0.2}]\n"
    )
    own_system("other", "compress = lambda text, question, budget: 'nothing'")
    holdout = confirmed(run(*model, *FILE, "+experiment=mine", "family.sample=6", "--config-dir", "mine"))
    assert [(each["a"], each["b"], each["margin"]) for each in holdout.study["comparisons"]] == [("bm25", "raw", 0.2)]
    assert holdout.study["claims"]


def test_it_keeps_a_token_limit_that_another_system_raised(model):
    development = run(*model, *FILE, "system=raw,bm25,summary", "budget=150", "policy.margin=0.2")
    models = [each.study["protocol"]["models"] for each in (development, confirmed(development))]
    assert models[0] == models[1]


def test_without_raw_it_tests_the_pick_against_the_best(model):
    holdout = confirmed(
        run(*model, *FILE, "system=truncate,bm25", "budget=150,2000", "comparisons=[{a:bm25,b:truncate,margin:0.2}]")
    )
    [result] = holdout.study["comparisons"]
    assert (result["a"], result["margin"]) == ("bm25 budget=150", 0.2)
    assert result["b"].endswith("budget=2000")


def test_two_prompts_are_tested_for_a_difference(model, server):
    server.reply = lambda prompt: reader(prompt) if "Be brief, please" in prompt else "unknown"
    texts = "family.prompt='{context} {question} Go on.','{context} {question} Be brief, please: $HOME'"
    development = run(*model, *FILE, texts)
    assert development.out.startswith("Highest score, ahead of raw prompt=go_on: raw prompt=be_brief")
    assert "is better than the prompt go_on" in confirmed(development).study["claims"][0]


def test_generated_families_get_enough_items_pooled_and_a_fresh_seed_once_theirs_is_used(server):
    sweep = [*server.model(), "system=raw,bm25", "system.trigger=always", "budget=150", "policy.margin=0.3"]
    sweep += ["family=recovery,recovery_hard", "family.records=8", "family.n=2"]
    first = confirmed(run(*sweep))
    assert first.study["claims"] and first.study["comparisons"][0]["stopped_early"]
    again = run(*sweep)
    assert "seed=2" in again.confirm_command
    assert confirmed(again).study["claims"]


def test_a_holdout_too_small_for_betting_takes_the_exact_test(model):
    holdout = confirmed(run(*model, *FILE, "system=raw,bm25", "budget=150", "policy.margin=0.1"))
    assert holdout.study["comparisons"][0]["method"] == "unconditional"
    assert holdout.study["claims"]


def test_one_log_that_is_cut_in_two_ways_is_not_pooled(server):
    Path("orders.log").write_text(json_lines())
    records = [json.loads(line) for line in Path("orders.log").read_text().splitlines()]

    def reply(prompt):
        """It knows the whole log, whatever it is shown."""
        field, key, value = re.search(r"What is the (\S+) of the record whose (\S+) is (\S+)\?", prompt).groups()
        return next((str(each.get(field)) for each in records if str(each[key]) == value), "NOT_FOUND")

    server.reply = reply
    sweep = [
        *server.model(),
        "system=raw,truncate",
        "budget=50",
        "family=lookup",
        "family.path=orders.log",
        "policy.margin=0.5",
    ]
    development = run(*sweep, "family.tokens=200,300")
    assert "family.tokens=200" in development.confirm_command and "the first value of each" in development.out
    pooled = "comparisons=[{a:truncate,b:raw,pool_families:true}]"
    assert "count that evidence twice" in run(*sweep, "family.tokens=200,300", pooled, "phase=holdout", code=2).err
    assert '"opened"' not in Path("protocols/ledger.jsonl").read_text()
    confirmed(development)


@pytest.mark.parametrize("checker", ["f1", "exact,contains"])
def test_the_size_is_that_of_the_test_and_the_items_that_the_engine_will_use(model, checker):
    development = run(*model, *FILE, "system=raw,bm25", "budget=150", "policy.margin=0.1", f"family.checker={checker}")
    [result] = confirmed(development).study["comparisons"]
    assert result["planned_groups"] == 40
    assert (result["method"] == "betting") == (checker == "f1")


def test_a_size_in_a_config_file_does_not_return(model):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("family: {n: 8}\npolicy: {margin: 0.2}")
    development = run(*model, *FILE, "+experiment=mine", "family.n=6", "system=raw,bm25", "budget=150")
    assert confirmed(development).study["protocol"]["families"]["records"]["n"] == 40


def test_a_swept_family_prompt_is_narrowed_and_keeps_a_word_that_is_also_a_key(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    texts = (
        "family.prompt='{context} {question} Do not add anything.','{context} {question} Say no more than you must.'"
    )
    holdout = confirmed(run(*model, *FILE, "system=raw,bm25", "budget=150", texts, "policy.margin=0.2"))
    assert any("Do not add anything." in row["calls"][0]["prompt"] for row in holdout.rows)


@pytest.mark.parametrize(
    ("big", "headline"),
    [
        (reader, "Lowest cost within 5 points of raw model=big: raw model=small, 7/8 against 7/8"),
        (lambda text: reader(text.replace("job 3-", "job")), "Highest score, ahead of raw model=big: raw model=small"),
    ],
)
def test_the_cheaper_of_two_priced_models_is_picked_and_tested_for_no_worse(server, model, big, headline):
    Path("conf/model").mkdir(parents=True)
    server.by_model = {"big": big, "small": reader}
    for name, price in {"big": 30, "small": 1}.items():
        Path(f"conf/model/{name}.yaml").write_text(f"kind: openai\nname: {name}\nprice_input: {price}")
    development = run("model=big,small", f"model.host={server.host}", *FILE)
    assert development.out.startswith(headline)
    assert "policy.margin=0.05" in development.confirm_command
    [result] = run(*development.confirm_command, "policy.margin=0.2").study["comparisons"]
    assert (result["a"], result["b"], result["margin"]) == ("raw model=small", "raw model=big", 0.2)
    declared = "comparisons=[{a:{model:small},b:{model:big},margin:0.2}]"
    other_margin = recbench("plan", *development.confirm_command, declared, "policy.margin=0.3").expect(0)
    assert "policy.margin=0.3 does not change the margin of 0.2" in other_margin.err


def test_a_family_that_fails_on_a_larger_size_does_not_fail_the_sweep(model, server):
    server.reply = lambda prompt: re.search(r"development (\d)", prompt)[1]
    Path("conf/family").mkdir(parents=True)
    Path("conf/family/few.yaml").write_text("kind: plugin\nplugin: few.py")
    Path("few.py").write_text(
        "from recbench.plugins import Family, Item, Task\n"
        "class Few(Family):\n"
        "    def items(self, split, seed, source):\n"
        "        assert (self.n or 8) == 8, 'too many'\n"
        "        for n in range(8):\n"
        "            yield Item(str(n), Task(f'{split} {n} ' * 300, 'q'), str(n))\n"
    )
    out = run(*model, "family=few", "system=raw,truncate", "budget=50").out
    assert "That command could not be prepared: too many" in out and "Verified: intact" in out


def test_a_file_without_a_holdout_says_how_to_set_one_aside(model):
    write_tickets(development=8, holdout=0, with_split=False)
    sweep = [*model, *FILE, "system=raw,bm25", "budget=150", "policy.margin=0.2"]
    out = run(*sweep).out
    assert "tickets.csv has no holdout" in out and "add a column `split`" in out
    assert "seed" not in out and "phase=holdout" not in out
    write_tickets(development=8, holdout=40)
    assert confirmed(run(*sweep)).study["claims"]


def test_a_used_holdout_of_a_file_is_not_offered_again(model):
    sweep = [*model, *FILE, "system=raw,bm25", "budget=150", "policy.margin=0.2"]
    stem = confirmed(run(*sweep)).folder.name.rsplit("-", 3)[0]
    again = run(*sweep)
    assert f"The holdout of tickets.csv was used by {stem}" in again.out
    assert "seed" not in again.out and "phase=holdout" not in again.out


def test_a_typed_credential_is_not_printed(model, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "from-the-environment")
    own_system("half", "def compress(text, question, budget, **_): return '\\n'.join(text.splitlines()[2:])")
    secrets = ["system.options={api_key:typed-in-clear}", "system.options.token=${oc.env:MY_TOKEN}"]
    secrets.append("tracking.uri=http://typed-in-clear@127.0.0.1:1")
    outcome = recbench(*model, *FILE, "system=raw,half", *secrets, "tracking.enabled=false").expect(0)
    printed = outcome.out + (outcome.folder / "report.html").read_text()
    assert "typed-in-clear" not in printed and "from-the-environment" not in printed
    assert {"system.options=YOUR_VALUE", secrets[1]} <= set(outcome.confirm_command)


@pytest.mark.parametrize("stop", [[], ["+experiment=stopping", "policy.stop_early=false"]])
def test_a_launcher_stays_and_the_run_does_not_stop_early(model, stop):
    write_config("experiment/stopping", "policy: {stop_early: true}")
    sweep = [*model, *FILE, "system=raw,bm25", "budget=150", "policy.margin=0.2"]
    development = run(*sweep, *stop, "hydra/launcher=joblib")
    assert "hydra/launcher=joblib" in development.confirm_command
    assert "stop_early: true" not in recbench(*development.confirm_command, "--cfg", "job").expect(0).out


def test_the_report_the_api_and_a_rerun_give_it_too(model):
    arguments = [*model, *FILE, "system=raw,bm25", "budget=150", "policy.margin=0.2"]
    development = run(*arguments)
    command, study = development.confirm_command, api.load(development.folder)
    assert "phase=holdout" in command
    assert (study.command, study.confirm_command) == ([*arguments, "tracking.enabled=false"], command)
    assert recbench("report", development.folder, "--format", "text").expect(0).confirm_command == command
    assert shlex.join(command) in Path(recbench("report", development.folder, "--format", "md").out.strip()).read_text()
    [protocol] = Path("protocols").glob("*.yaml")
    assert sorted(run("rerun", protocol).confirm_command) == sorted(command)
    assert api.run(*arguments, "tracking.enabled=false").confirm_command == command


def test_a_rerun_reads_none_of_the_users_files_and_puts_its_own_overrides_in_the_command(model):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("budget: 150\n")
    development = run(*model, *FILE, "+experiment=mine", "system=raw,bm25")
    Path("conf/experiment/mine.yaml").write_text("budget: [")
    Path("tickets.csv").rename("moved.csv")
    again = run("rerun", development.folder, "family.path=moved.csv")
    assert set(again.confirm_command) ^ set(development.confirm_command) == {FILE[1], "family.path=moved.csv"}
    assert "is not verified" in again.out
