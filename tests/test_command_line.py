import pytest

from recbench.cli.parser import COMMANDS
from tests.support import recbench


@pytest.mark.parametrize("arguments", [[], ["help"], ["-h"]])
def test_the_help_lists_every_command(arguments):
    out = recbench(*arguments).expect(0).out
    assert all(f"    {name} " in out for name in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_own_help(command):
    assert recbench(command, "--help").expect(0).out.startswith(f"usage: recbench {command} ")


def test_overrides_may_stand_on_both_sides_of_an_option_and_keep_their_order():
    bare = recbench("budget=5", "--cfg", "job", "budget=6", "-p", "budget", "budget=7").expect(0).out
    assert "active_tokens: 7" in bare
    assert recbench("run", "--cfg", "job", "-p", "budget", "budget=7").out == bare


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["system=raw", "--verbos"], "unrecognized arguments: --verbos"),
        (["list", "model", "system"], "unrecognized arguments: system"),
        (["histroy"], "Did you mean history?"),
        (["system=raw,", "bm25"], "put none after a comma"),
        (["family.path=questions.csv"], "Add family=lookup for a log"),
        (["policy.margin=5%"], "0.05 is five points"),
        (["--verbose", "--cfg", "job"], "this command runs nothing"),
        (["report", "x", "--format", "text", "-o", "y"], "writes no file"),
    ],
)
def test_a_mistaken_argument_is_refused_with_its_fix(arguments, message):
    assert message in recbench(*arguments).expect(2).err
