"""The messages of `trigger=tool`: a new study sends the prompt as it is, and an older one what it began with."""

import shutil
from pathlib import Path

import pytest

from tests.scripted import error
from tests.support import REPOSITORY, forge, load, own_system, recbench, run
from tests.systems.agent import GREP, asked_room, rooms, searching

RELEASED = REPOSITORY / "tests/formats/v5/project"
FIRST_VERSION = "system.conversation_version=1"
SCRIPTED_ROLES = ["user", "assistant", "tool", "assistant", "user"]


@pytest.fixture
def grep(server):
    server.reply = searching()
    return [*server.model(), *rooms(), f"system={own_system('grep', GREP)}", "system.trigger=tool", "run.cache=false"]


def first_messages(server):
    """Returns the messages with which each item began, and forgets the requests."""
    sent, server.requests = [body["messages"] for body, _ in server.requests], []
    return [messages for messages in sent if asked_room(messages[-1]["content"])]


def roles(conversations):
    return [[message["role"] for message in messages] for messages in conversations]


@pytest.mark.parametrize("prompt", [[], ["prompt.system=Be brief."]])
def test_a_text_that_stays_whole_is_sent_as_raw_sends_it(server, grep, prompt):
    own_system("grep", GREP.replace("text.splitlines()[0]", "text"))
    run(*grep, *prompt)
    with_tools = first_messages(server)
    run(*server.model(), *rooms(), "system=raw", *prompt)
    assert len(with_tools) == 3
    assert sorted(with_tools, key=str) == sorted(first_messages(server), key=str)


def test_every_turn_of_the_assistant_is_one_that_the_model_wrote(server, grep):
    for row in run(*grep).rows:
        first, second = row["calls"]
        assert roles([first["messages"], second["messages"]]) == [["user"], ["user", "assistant", "tool"]]
        assert second["messages"][1]["tool_calls"] == first["tool_calls"]


def test_the_version_changes_the_protocol_but_is_not_among_its_settings(server, grep):
    old, new = (run(*grep, *more).study["protocol"]["systems"]["grep(trigger=tool)"] for more in ([FIRST_VERSION], []))
    assert new == old | {"behaviour": old["behaviour"] | {"conversation": 2}}
    assert "conversation" not in str(old)
    assert roles(first_messages(server)) == [SCRIPTED_ROLES] * 3 + [["user"]] * 3
    assert "conversation_version cannot be 3" in recbench("plan", *grep, "system.conversation_version=3").expect(2).err


@pytest.mark.parametrize("version", [1, 2])
def test_a_protocol_is_rerun_and_replayed_in_its_own_version(server, grep, version):
    outcome = run(*grep, f"system.conversation_version={version}")
    sent = sorted(first_messages(server), key=str)
    [protocol] = Path("protocols").glob("*.yaml")
    again = recbench("rerun", protocol, "run.cache=false", "tracking.enabled=false").expect(0)
    assert again.study["protocol_sha256"] == outcome.study["protocol_sha256"]
    assert sorted(first_messages(server), key=str) == sent
    recbench("verify", outcome.folder, "--replay", "all").expect(0)


def test_a_protocol_of_the_release_sends_the_messages_that_the_release_sent(server):
    shutil.copytree(RELEASED, ".", ignore=shutil.ignore_patterns("outputs"), dirs_exist_ok=True)
    [folder], [protocol] = RELEASED.glob("outputs/tools-*"), Path("protocols").glob("tools-*")
    server.name, server.reply = "first", lambda _: "K1"
    own_code = ["system.grep.file=grep.py", "system.search_server.command=[python3,search_server.py,'{file}']"]
    places = [f"model.host={server.host}", "family.path=rooms.csv", *own_code, "tracking.enabled=false"]
    again = recbench("rerun", protocol, *places).expect(0)
    old, new = ([row["calls"][0]["prompt_sha256"] for row in rows] for rows in (load(folder)[1], again.rows))
    assert new == old


@pytest.mark.parametrize("phase", ["development", "holdout"])
def test_a_study_that_began_in_the_first_version_resumes_in_it(server, grep, phase):
    """The release's command had no key for the version."""
    server.reply = lambda last: error(402, "Insufficient credits") if last == "attic has K23" else searching()(last)
    command = [*grep, f"phase={phase}", "run.in_flight=1"]
    run(*command, FIRST_VERSION, code=1)
    server.reply, server.requests = searching(), []
    outcome = run(*command)
    assert [row["correct"] for row in outcome.rows] == [True] * 3
    assert roles(row["calls"][0]["messages"] for row in outcome.rows) == [SCRIPTED_ROLES] * 3
    assert first_messages(server) == []  # each of those was paid for already
    assert len(list(Path("protocols").glob("*.yaml"))) == 1


def test_a_command_that_names_the_newer_version_begins_another_study(server, grep):
    server.reply = lambda _: error(402, "Insufficient credits") if len(server.prompts) > 3 else "K01"
    run(*grep, FIRST_VERSION, "run.in_flight=1", code=1)
    server.reply = searching()
    rows = run(*grep, "system.conversation_version=2").rows
    assert roles(row["calls"][0]["messages"] for row in rows) == [["user"]] * 3


def test_the_verifier_holds_the_messages_to_the_pinned_version(grep):
    old, new = run(*grep, FIRST_VERSION), run(*grep)
    study, rows = load(new.folder)
    rows[0]["calls"] = old.rows[0]["calls"]
    forge(new.folder, study, rows)
    assert "calls.0.prompt" in recbench("verify", new.folder).expect(1).out
