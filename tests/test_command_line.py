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
        (["--verbose", "--cfg", "job"], "this command runs nothing"),
        (["report", "x", "--format", "text", "-o", "y"], "writes no file"),
    ],
)
def test_an_argument_that_would_do_nothing_is_refused(arguments, message):
    assert message in recbench(*arguments).expect(2).err
