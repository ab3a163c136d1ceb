"""What the tests of composition share."""

from pathlib import Path

import yaml

from tests.support import recbench


def composed(*arguments):
    return yaml.safe_load(recbench("--cfg", "job", *arguments).expect(0).out)


def cells(*arguments):
    return [cell["name"] for cell in composed(*arguments)["cells"]]


def refusal(*arguments):
    return recbench(*arguments).expect(2).err


def write_config(name, text):
    """Puts a file in the current folder's conf/."""
    path = Path("conf", name if Path(name).suffix else f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path.absolute()
