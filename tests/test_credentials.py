"""A credential reaches the code that needs it, and no file or stream."""

import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.next_step import command_of
from recbench.config.sweep import Sweep
from recbench.core.concealing import Concealer
from recbench.core.secrets import is_credential, redact, redact_data, variables_in
from recbench.core.settings import reveal
from recbench.process import environment
from recbench.tokens import vocabulary_folder
from tests.config.support import composed, planned, refusal, write_config
from tests.scripted import error
from tests.support import finish, own_items, own_system, recbench, run, start

pytestmark = pytest.mark.slow

ROUTES = (
    *("option", "typed", "nested", "plain_variable", "under_another_key", "interpolated", "url", "flag", "assignment"),
    *("command_variable", "host", "host_variable", "bearer", "extra_body", "read_by_code", "swept_1", "swept_2"),
    *("plugin_field", "plugin_default", "job_variable", "tracking"),
)
SECRET = {route: f"Zq{number:02}x7Lm9Pw4Tt2" for number, route in enumerate(ROUTES)}
FUNCTION = """
import json, os

def compress(text, question, budget, **options):
    seen = json.dumps([options, os.environ["SERVICE_TOKEN"], os.environ.get("JOB_KEY")], default=str)
    print(seen, file=open("seen", "a"), flush=True)
    if text == "fails":
        raise ValueError("x" * 270 + options["api_key"] + seen)
    if text == "exits":
        raise SystemExit(seen)
    return text
"""
COMMAND = """
import json, sys

print(sys.argv, file=open("seen", "a"), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    failure = {"error": " ".join(sys.argv)} if request.get("text") == "fails" else {}
    print(json.dumps({"id": request["id"], "version": "1", "text": request.get("text"), **failure}), flush=True)
"""
PLUGIN = """
import os
from recbench.plugins import ChatModel, ItemError, Reply

class Mine(ChatModel):
    access_token: str
    client_secret: str = os.environ["PLUGINS_OWN"]

    def chat(self, request):
        print(self.access_token, self.client_secret, file=open("seen", "a"), flush=True)
        if "refused" in request.text:
            raise ItemError(f"{self.access_token} {self.client_secret}")
        return Reply(text="a")
"""


def leaks(folders, *outcomes):
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    places = {str(file): str(file).encode() + file.read_bytes() for file in files}
    places["the output"] = "".join(each.out + each.err for each in outcomes).encode()
    return [(route, place) for route in ROUTES for place, data in places.items() if SECRET[route][:10].encode() in data]


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_a_secret_planted_by_each_route_arrives_and_is_nowhere_else(server, launcher, tmp_path):
    variables = {
        **{
            "MY_KEY": "option",
            "PLAIN": "plain_variable",
            "DB_PASSWORD": "under_another_key",
            "CMD_TOKEN": "command_variable",
        },
        **{"GATEWAY_KEY": "host_variable", "OPENAI_API_KEY": "bearer", "PROXY_SECRET": "extra_body"},
        **{"SERVICE_TOKEN": "read_by_code", "PLUGINS_OWN": "plugin_default"},
    }
    child_environment = {**os.environ, **{name: SECRET[route] for name, route in variables.items()}}
    child_environment["RECBENCH_CACHE"] = str(tmp_path / "cache")
    child_environment["TIKTOKEN_CACHE_DIR"] = str(vocabulary_folder())
    options = {
        "api_key": "${oc.env:MY_KEY}",
        "clientSecret": SECRET["typed"],
        "headers": {"X-Api-Key": SECRET["nested"]},
        "token": "${oc.env:PLAIN}",
        "login": "me:${oc.env:DB_PASSWORD}",
        "auth": "${shared_token}",
        "database": f"postgres://me:{SECRET['url']}@db/logs",
    }
    own_system("mine", FUNCTION, f"options: {json.dumps(options)}")
    Path("command.py").write_text(COMMAND)
    arguments = ["--api-key", SECRET["flag"], f"--password={SECRET['assignment']}", "-a", "${oc.env:CMD_TOKEN}"]
    arguments.append("${shared_token}")
    write_config("system/theirs", f"kind: command\ncommand: {json.dumps([sys.executable, 'command.py', *arguments])}")
    host = f"{server.host}/{SECRET['host']}/${{oc.env:GATEWAY_KEY}}/v1"
    write_config(
        "model/served",
        f"kind: openai\nname: {server.name}\nhost: {host}\napi_key_env: OPENAI_API_KEY\n"
        "extra_body: {user: '${oc.env:PROXY_SECRET}'}",
    )
    Path("plugin.py").write_text(PLUGIN)
    write_config("model/plugged", f"kind: plugin\nplugin: plugin.py\nname: p\naccess_token: {SECRET['plugin_field']}")
    server.reply = lambda prompt: error(400, echo(*server.requests[-1])) if "refused" in prompt else "a"
    command = [
        *("model=served,plugged", "system=mine,theirs", "paths.root=root", f"+shared_token={SECRET['interpolated']}"),
        f"system.mine.options.second_key={SECRET['swept_1']},{SECRET['swept_2']}",
        *own_items("fine,q,a", "fails,q,a", "exits,q,a", "refused,q,a"),
        f"hydra/launcher={launcher}",
        *([f"+hydra.job.env_set.JOB_KEY={SECRET['job_variable']}"] if launcher != "basic" else []),
    ]
    outcome = finish(start(*command, env=child_environment)).expect(1)
    assert "Verified: intact" in outcome.out
    assert "Start MLflow with" in outcome.out
    shown = finish(start(*command, "--cfg", "all", env=child_environment)).expect(0)
    uri = f"tracking.uri=http://me:{SECRET['tracking']}@127.0.0.1:{server.port}"
    unlogged = finish(start("log", outcome.folder, uri, env=child_environment)).expect(1)

    arrived = Path("seen").read_text() + json.dumps(server.requests)
    unused = {"tracking", *(["job_variable"] if launcher == "basic" else [])}
    assert {route for route in ROUTES if SECRET[route] not in arrived} == unused
    assert leaks(["root", "cache"], outcome, shown, unlogged) == []
    [protocol] = Path("root/protocols").glob("*.yaml")
    for variable in ("MY_KEY", "PLAIN", "DB_PASSWORD", "PROXY_SECRET"):
        assert f"$secret:{variable}$" in protocol.read_text()


def test_no_form_of_a_secret_is_in_any_byte_and_the_protocol_reruns(server, monkeypatch):
    variables = {name: f"Zq-{name.lower()}-of-mine" for name in ("LOGIN", "TENANT", "REGION", "CALLER", "SEAT", "DESK")}
    for name, value in {**variables, "PIN": "73914682", "OPENAI_API_KEY": "Zq-openai"}.items():
        monkeypatch.setenv(name, value)
    typed = {"passwd": "Zq-1", "headers": {"Authorization": "Bearer Zq-2"}, "database": "Host=db;Pwd=Zq-3"}
    options = {"login": "${oc.env:LOGIN}", "pin": "${oc.decode:${oc.env:PIN}}", "home": "/${tenant}/logs", **typed}
    code = f"def compress(text, question, budget, {', '.join(options)}, second):\n"
    code += f"    print([{', '.join(options)}, second], file=open('seen', 'a'), flush=True)\n    return text"
    own_system("mine", code, f"options: {json.dumps(options)}")
    Path("command.py").write_text(COMMAND)
    line = f"{sys.executable} command.py --region ${{oc.env:REGION,none}} -H 'Cookie: id=Zq-4'"
    Path("plugin.py").write_text(
        PLUGIN.replace("access_token", "seat").replace("client_secret", "desk").replace("PLUGINS_OWN", "DESK")
    )
    write_config("system/theirs", "kind: command\noptions: {tenant: '${tenant}'}")
    write_config("model/plugged", "kind: plugin\nplugin: plugin.py\nname: p\nseat: ${oc.env:SEAT}")
    write_config("model/served", f"kind: openai\nname: {server.name}\nhost: {server.host}")
    command = ["model=served,plugged", "system=mine,theirs", f'system.command="{line}"', "+tenant=${oc.env:TENANT}"]
    command += ["model.extra_body.user=${oc.env:CALLER}", "system.options.second='Pwd=Zq-5'"]
    command += own_items("fine,q,a,zq@example.org", header="context,question,answer,email")

    def arrived():
        seen = set(Path("seen").read_text().splitlines()) | {body["user"] for body, _ in server.requests}
        Path("seen").unlink()
        assert "Zq-openai" not in str([server.requests, server.trials])
        server.requests.clear()
        return seen

    first, seen = recbench(*command).expect(0), arrived()
    assert seen == {
        str([variables["LOGIN"], 73914682, f"/{variables['TENANT']}/logs", *typed.values(), "Pwd=Zq-5"]),
        str(["command.py", "--region", variables["REGION"], "-H", "Cookie: id=Zq-4"]),
        f"{variables['SEAT']} {variables['DESK']}",
        variables["CALLER"],
    }
    for name, value in {"PASSWD": "Zq-1", "AUTHORIZATION": "Bearer Zq-2", "PWD": "Zq-3", "PWD_2": "Zq-5"}.items():
        monkeypatch.setenv(f"RECBENCH_SECRET_{name}", value)
    again = run("rerun", first.folder, f'system.command="{line}"', "run.cache=false")
    assert (arrived(), again.study["protocol_sha256"]) == (seen, first.study["protocol_sha256"])

    files = [file for name in ("protocols", "outputs", "mlruns") for file in Path(name).rglob("*") if file.is_file()]
    assert {file.parts[0] for file in files} == {"protocols", "outputs", "mlruns"}
    stored = {file: bytes(file) + file.read_bytes() for file in files}
    stored["the terminal"] = (first.out + first.err + again.out + again.err).encode()
    secrets = [f"Zq-{number}" for number in range(1, 6)] + [*variables.values(), "73914682", "Zq-openai"]
    secrets.append("zq@example.org")
    assert [(each, place) for each in secrets for place, data in stored.items() if each.encode() in data] == []


def test_a_key_that_was_named_for_one_host_does_not_follow_a_rerun_to_another(server, other_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "mine")
    named, moved = "model.api_key_env=OPENAI_API_KEY", f"model.host={other_server.host}"
    folder = run(*server.model(), named, "family.n=1").folder
    for overrides in ([], [moved], [named, f"model.host={server.host}"]):
        run("rerun", folder, *overrides)
    assert [headers.get("Authorization") for _, headers in server.requests] == ["Bearer mine"] * 3
    assert [headers.get("Authorization") for _, headers in other_server.requests] == [None]


def echo(body, headers):
    return f"{headers['path']} {headers['Authorization']} {body['user']}"


@pytest.mark.parametrize(
    "override",
    [
        *(f"model.api_key_env={key}" for key in ("sk-{}", "gsk_{}", "${{oc.env:MY_KEY}}")),
        *(f"model.host={host}" for host in ("http://me:{}@box", "'http://box/v1?key={}'", "ftp://box/{}")),
        "model.host=http://127.0.0.1:PORT/{}/v1",
        "model.max_new_tokens=${{oc.env:MY_KEY}}",
        "family.prompt='{{question}} $secret:MY_KEY$'",
        "name=${{oc.env:MY_KEY}}",
        "system.options.api_key=[{}",
    ],
)
def test_a_refusal_does_not_repeat_the_secret(server, monkeypatch, override):
    if "MY_KEY" in override:
        monkeypatch.setenv("MY_KEY", SECRET["typed"])
    server.trial_reply = lambda _: error(404, f"Cannot POST {server.trials[-1][1]['path']}")
    outcome = run(*server.model(), override.format(SECRET["typed"]).replace("PORT", str(server.port)), code=2)
    assert leaks(["."], outcome) == []


def test_a_plugins_traceback_is_redacted(monkeypatch):
    monkeypatch.setenv("PLUGINS_OWN", SECRET["plugin_default"])
    Path("plugin.py").write_text(PLUGIN.replace("raise ItemError", "raise KeyError"))
    write_config("model/plugged", "kind: plugin\nplugin: plugin.py\nname: p\naccess_token: none")
    outcome = recbench("model=plugged", *own_items("refused,q,a"), "tracking.enabled=false")
    assert (outcome.code, "KeyError" in outcome.err, leaks([], outcome)) == (1, True, [])


def test_a_reply_is_never_redacted(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    server.reply = lambda _: "anything goes"
    [row] = run(*server.model(), *own_items("c,q,anything goes")).rows
    assert (row["reply"], row["correct"]) == ("anything goes", True)


def test_a_new_key_is_the_same_protocol_and_a_declared_variable_is_hashed(server, monkeypatch):
    code = "def compress(text, question, budget, api_key, level):\n    return str(len(api_key))"
    system = own_system("mine", code, "options:\n  api_key: ${oc.env:MY_KEY}\n  level: ${oc.env:MONKEY}")

    def protocol_with(key, level):
        monkeypatch.setenv("MY_KEY", key)
        monkeypatch.setenv("MONKEY", level)
        return run(*server.model(), f"system={system}", "family.n=1", "run.not_secret=[MONKEY]").study[
            "protocol_sha256"
        ]

    assert protocol_with("first-key", "low") == protocol_with("second-key", "low") != protocol_with("first-key", "high")
    file = next(Path("protocols").glob("*.yaml"))
    monkeypatch.setenv("MY_KEY", "five!")
    assert run("rerun", file).rows[0]["compression"]["active"] == "5"
    monkeypatch.delenv("MY_KEY")
    assert "Put it in the environment as MY_KEY" in run("rerun", file, code=2).err


def test_a_setting_that_is_named_like_a_credential_can_be_declared(server):
    code = "def compress(text, question, budget, sort_key, token_budget):\n    return f'{sort_key} {token_budget + 1}'"
    command = [*server.model(), f"system={own_system('mine', code, 'options: {sort_key: time, token_budget: 5}')}"]
    taken, declared = run(*command), run(*command, "run.not_secret=[sort_key]")
    assert taken.rows[0]["compression"]["active"] == declared.rows[0]["compression"]["active"] == "time 6"
    assert "system.options.sort_key" in taken.err
    assert declared.study["protocol"]["systems"]["mine"]["settings"]["options"] == {
        "sort_key": "time",
        "token_budget": 5,
    }
    assert not [name for name in os.environ if name.startswith("RECBENCH_SECRET")]


FROM_VARIABLES = {  # each option as it is written, and as it is stored
    "plain": ("${oc.env:WHO}", "$secret:WHO$"),
    "inside": ("'${oc.env:WHO}' of ${oc.env:LIMIT}", "'$secret:WHO$' of $secret:LIMIT$"),
    "relayed": ("${.plain}!", "$secret:WHO$!"),
    "chosen": ("${oc.env:${oc.select:nothing,WHO}}", "$secret:WHO$"),
    "digits": ("${oc.env:LIMIT,5}", "$secret:LIMIT$"),
    "default": ("${oc.decode:${oc.env:NOT_SET,5}}", 5),
    "no_default": ("${oc.env:NOT_SET,null}", None),
    "second": ("${oc.env:NOT_SET,${oc.env:WHO}}", "$secret:WHO$"),
    "number": ("${oc.decode:${oc.env:LIMIT}}", "$secret:LIMIT.decoded$"),
    "mapping": ("${oc.decode:${oc.env:BOTH}}", "$secret:BOTH.decoded$"),
    "named": ("${oc.decode:${oc.env:AUTH_RULES}}", "$secret:AUTH_RULES.decoded$"),
    "listed": ("${oc.decode:'[1,${oc.env:LIMIT}]'}", [1, "$secret:LIMIT.decoded$"]),
    "product": ("${oc.decode:'${oc.env:LIMIT}0'}", "$secret:RECBENCH_SECRET_PRODUCT.decoded$"),
    "prompt": ("${oc.env:WHO}", "$secret:WHO$"),
    "url": ("db://${oc.env:WHO}:typed@box", "db://$secret:WHO$:$secret:RECBENCH_SECRET_PASSWORD$@box"),
    "auth": ("Bearer ${oc.env:WHO}", "Bearer $secret:WHO$"),
    "creds": ("${oc.env:WHO}:more", "$secret:WHO$$secret:RECBENCH_SECRET_CREDS$"),
    "login": ("${oc.env:NO_PASSWORD,fallback}", "$secret:RECBENCH_SECRET_NO_PASSWORD$"),
}


def test_a_value_from_the_environment_is_stored_by_name_and_arrives_as_omegaconf_gives_it(monkeypatch):
    variables = {"WHO": "ann b", "LIMIT": "300", "BOTH": "{a: [1.5, null], b: true}", "AUTH_RULES": "[x, 2]"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    written = {key: each[0] for key, each in FROM_VARIABLES.items()}
    own_system("mine", FUNCTION, f"options: {json.dumps(written)}")
    system = planned("system=mine").design.systems["mine"]
    assert system.hashed_fields()["options"] == {key: each[1] for key, each in FROM_VARIABLES.items()}
    assert repr(system.options) == repr(OmegaConf.to_container(OmegaConf.create(written), resolve=True))


def test_only_what_is_passed_on_and_not_declared_is_stored_by_name(monkeypatch):
    monkeypatch.setenv("N", "3")
    monkeypatch.setenv("M", "4")
    monkeypatch.setenv("MY_KEY", "abc")
    command = "command: [run, --depth, '${oc.env:N}', '--depth=${oc.env:N}', '${oc.env:N}']"
    env = "env: {A: '${oc.env:N}', B: '${oc.env:N}', C: '${oc.env:M}', D: '${oc.env:MY_KEY}'}"
    write_config("system/mine", f"kind: mcp\n{command}\n{env}\nrounds: ${{oc.env:N}}\ntools: {{get_session: [id]}}")
    system = composed("system=mine", "run.not_secret=[depth,B,M,D]")["system"]["mine"]
    assert system["command"] == ["run", "--depth", "3", "--depth=3", "$secret:N$"]
    assert (system["env"], system["rounds"]) == ({"A": "$secret:N$", "B": "3", "C": "4", "D": "$secret:MY_KEY$"}, 3)


def test_a_swept_secret_has_a_cell_of_its_own_and_is_in_no_label(monkeypatch):
    monkeypatch.setenv("A", "Zq1")
    own_system("mine", FUNCTION)
    values = ["Pwd=Zq2", "Pwd=Zq3", "${oc.env:A}", "db://${oc.env:A}:Zq4@box"]
    design = planned("system=mine", f"system.options.db={','.join(map(repr, values))}").design
    assert [design.systems[cell.system].options["db"] for cell in design.cells] == [
        *("Pwd=Zq2", "Pwd=Zq3", "Zq1", "db://Zq1:Zq4@box")
    ]
    assert "Zq" not in repr(design.cells)


def test_a_short_value_that_a_plugin_refuses_is_not_printed(monkeypatch):
    monkeypatch.setenv("PLUGINS_OWN", "any")
    monkeypatch.setenv("SEAT", "Zq1")
    Path("plugin.py").write_text(PLUGIN.replace("access_token: str", "access_token: int"))
    write_config("model/plugged", "kind: plugin\nplugin: plugin.py\nname: p\naccess_token: ${oc.env:SEAT}")
    assert "Zq1" not in refusal("model=plugged")


def test_a_setting_from_the_environment_is_redacted_in_messages_and_not_in_data():
    with environment(A_REGION="eu-west-1", A_VALUE="abc-123456", PWD="/the/project"):
        reveal(["--region", "$secret:A_REGION$", "--token", "$secret:A_VALUE$"], "system.command")
        text = "eu-west-1 abc-123456 /the/project"
        assert (redact(text), redact_data(text)) == (
            "[A_REGION] [A_VALUE] /the/project",
            "eu-west-1 [A_VALUE] /the/project",
        )


@pytest.mark.parametrize("variable", ["ORDER", "SORT_KEY"])
def test_another_value_of_such_a_setting_gets_no_recorded_compression(server, monkeypatch, variable):
    code = "def compress(text, question, budget, sort_key):\n    return sort_key"
    system = own_system("mine", code, f"options:\n  sort_key: ${{oc.env:{variable}}}")
    server.reply = lambda _: error(400, "no")
    for order in ("size", "time"):
        monkeypatch.setenv(variable, order)
        outcome = run(*server.model(), f"system={system}", "family.n=1", code=1)
        assert outcome.rows[0]["compression"]["active"] == order
        assert "run.not_secret" in outcome.err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("command", 'run --password "AAA AAA"'),
        ("command", "run api_key=AAA --secret=-AAA"),
        ("command", ["run", "--header", "X-Api-Key: AAA", "--header=Api-Key: AAA", '{"a": 1, "api_key":"AAA"}']),
        ("command", ["sh", "-c", "HF_TOKEN=AAA run --token 'AAA' https://me:AAA@db/?key=AAA"]),
        ("api_key", {"value": "AAA", "others": ["AAA"]}),
        ("dsn", "host=db password=AAA user=me"),
        ("host", "https://box/sk-aaa/token/aaa/v1"),
        *(
            ("command", line)
            for line in ('run "--token=AAA AAA"', "run --passwd AAA\\ AAA", "run --pwd 'AAA", "x key=AAA")
        ),
        ("command", "curl -H 'Authorization: Basic AAA' -u me:AAA"),
        ("any", "{user: me, passwd: AAA}"),
        ("args", ["-v", "--passwd", "AAA", "--auth=AAA AAA"]),
        ("headers", ["Authorization:Bearer AAA", {"name": "Cookie", "value": "a=AAA; b=AAA"}, ["X", "Bearer AAA"]]),
        ("headers", "Accept: */*\nProxy-Authorization: Digest AAA"),
        *(("db", f"Host=db;{each}") for each in ("Pwd=AAA", "PWD={AAA;AAA};a=b", "Password = AAA AAA;", "key=AAA")),
        *(("db", text) for text in ("AccountKey=AAA==;Host=db", "Pwd='AAA;AAA'", "dsn=pwd=AAA", "{'passwd': 'AAA'}")),
        *(("db", text) for text in ("me:AAA@tcp(db)/logs", "jdbc:oracle:thin:me/AAA@db", "jdbc:x://db;password=AAA")),
        *(("url", text) for text in ("at db://me:AAA/AAA@db", "https://AAA@box/a.git", "https://box/?sv=1&sig=AAA")),
        *(("any", text) for text in ("sk-" + "A" * 20, "ghp_" + "A" * 20, "-----BEGIN PRIVATE KEY-----\nAAA")),
        *(("passwd", value) for value in (1234, "1234", 12.5)),
    ],
)
def test_a_value_is_concealed_and_comes_back_whole(name, value):
    with environment():
        concealed = Concealer().passed_on(name, value, value)
        assert variables_in(concealed) and "aaa" not in repr(concealed).lower()
        assert reveal(concealed, name) == value


@given(st.lists(st.sampled_from([*"'\" =:;@/\n{}?&\\", "pwd", "--token", "a", "://", "Bearer ", "$secret:HOME$"])))
def test_any_text_comes_back_whole(pieces):
    text = "".join(pieces)
    with environment(HOME="/home"):
        for name in ("command", "any", "auth", "host"):
            assert reveal(Concealer().passed_on(name, text, text), name) == reveal(text, name)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("command", "run  --max-tokens 5 --token-budget 300 --keyword 'a b'"),
        ("token_filter", {"mode": "fast"}),
        ("template", "key=value"),
        ("family", {"prompt": "Is password={context} weak? {question}"}),
        ("host", "https://box/compatible-mode/v1"),
        ("host", "https://box/openai/deployments/gpt-4o?api-version=2024-10-21"),
        ("options", {"max_tokens": "auto", "compressor": "lasso", "author": "me", "passes": "all", "bypass": "no"}),
        ("options", {"image": "python:3@sha256:ab", "repo": "ssh://git@box/a", "page": "https://box:80/@me"}),
        ("options", {"revision": "0a1b" * 10, "model": "Qwen2.5-7B-Instruct-GPTQ-Int4", "range": ["low", "high"]}),
        ("options", {"style": "Basic English. Note: keep a=b; max_tokens=5", "session": {"turns": 3}}),
    ],
)
def test_any_other_value_is_left_as_it_is(name, value):
    assert Concealer().passed_on(name, value, value) == value


@pytest.mark.parametrize(
    "value",
    [
        [["Authorization", "Token Zq1"]],
        [{"key": "X-Api-Key", "value": "Zq1"}],
        [{"Name": "X-Api-Key", "Value": "Zq1"}],
        "<password>Zq1</password>",
        "bearer Zq1",
        "gsk_Zq1abcdefghijklmnopqrstu",
        "https://hooks.example.org/services/T0/B0/Zq1abcdefghijklmnopqrstu",
        "https://example.org/run?code=Zq1abcdefghijklmnopqrstu&a=b",
    ],
)
def test_a_secret_under_a_harmless_name_is_found_by_its_shape(value):
    stored = Concealer().passed_on("options", {"setting": value}, {"setting": value})
    assert "Zq1" not in repr(stored) and reveal(stored, "options") == {"setting": value}


def test_a_pattern_that_mentions_a_credential_is_kept():
    own_items("c,q,a")
    command = ["family=records", "family.path=items.csv", "family.checker=regex", "family.pattern='session=(.+)'"]
    command.append("run.not_secret=[sort_key]")
    assert composed(*command)["family"]["records"]["pattern"] == "session=(.+)"
    assert list(command_of(Sweep(command, Composer(Catalog())))) == command


def test_a_strangers_protocol_cannot_send_a_variable_to_the_model(server, monkeypatch):
    run(*server.model(), "family.n=1", "model.extra_body.user=me")
    monkeypatch.setenv("MY_KEY", SECRET["typed"])
    sent = next(Path("protocols").glob("*.yaml")).read_text().replace("user: me", "user: $secret:MY_KEY$")
    Path("sent.yaml").write_text(sent)
    assert "would send the variable MY_KEY" in run("rerun", "sent.yaml", f"model.host={server.host}", code=2).err


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        *((name, "abc", True) for name in ("key", "api_key", "apiKey", "APIKEY", "--api-key", "HF_TOKEN", "SECRET_2")),
        *((name, "abc", False) for name in ("keyword", "max_tokens", "tokenizer", "secretary")),
        *(("token_budget", 300, False), ("--token-limit", "300", False), ("use_token", True, False)),
        *(("password", 1234, True), ("API_KEY", "123456789012", True), ("api_key_env", "MY_KEY", False)),
        *((name, "abc", True) for name in ("PGPASSWORD", "db_pass", "api_keys", "accesstoken", "OAuth", "Set-Cookie")),
        *((name, "abc", False) for name in ("stop_tokens", "pass_through", "side", "user_id")),
        *(("openaikey", "abc", True), ("openai_keys", "abc", True), ("api_key", 1234567, True), ("sort_key", 2, False)),
        *(("second_pass", 2, False), ("session_id", 123456789, True), ("token_budget", 10**8, False)),
    ],
)
def test_the_rule(name, value, expected):
    assert is_credential(name, value) == expected


def test_the_rule_has_every_word_of_sentrys():
    from sentry_sdk.data_collection import _SENSITIVE_DENYLIST

    assert [word for word in _SENSITIVE_DENYLIST if not is_credential(f"my_{word}", "abc")] == []


@pytest.mark.parametrize(
    "typed",
    [
        ["system.options.password.value=hunter2"],
        ["system.options.db='Host=db;Pwd=abc'"],
        ["system.options.db='db://${oc.env:HOME}:abc@box'"],
        ["system.options.token=${oc.env:NOT_SET,abc}"],
        ["+hydra.job.env_set.AUTH=hunter2"],
        ["hydra/launcher=submitit_local", "+hydra.launcher.setup=['export MINE=hunter2']"],
    ],
)
def test_the_stored_command_has_no_short_or_unnamed_credential(typed):
    own_system("mine", FUNCTION)
    *plain, last = command_of(Sweep(["system=mine", *typed], Composer(Catalog())))
    assert (plain, last) == (["system=mine", *typed[:-1]], f"{typed[-1].partition('=')[0]}=YOUR_VALUE")
