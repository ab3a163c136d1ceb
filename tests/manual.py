"""Reads the code blocks of the manual."""

import re
import runpy
import shlex
from pathlib import Path

from tests.support import REPOSITORY

BLOCK = re.compile(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', re.S)
TUTORIAL = BLOCK.findall((REPOSITORY / "docs/log.md").read_text("utf-8"))


def commands_of(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]


def write_the_tutorials_log():
    [(name, code)] = [(title, body) for _, title, body in TUTORIAL if title]
    Path(name).write_text(code, "utf-8")
    runpy.run_path(name)
