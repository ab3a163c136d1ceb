import json
from pathlib import Path

import pytest

from recbench.core.errors import UsageError
from recbench.families.records import Records

FILES = Path(__file__).with_name("files")


def read(name, data=None, family=Records, **settings):
    """The records of a file, which is first written if `data` is given: bytes, text or a JSON value."""
    if data is not None:
        text = data if isinstance(data, str | bytes) else json.dumps(data)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(family.parse({"kind": "records", "path": name, **settings}, "family").source("development"))


def answers(*arguments, **settings):
    return [record["answers"] for record in read(*arguments, **settings)]


def refusal(*arguments, **settings):
    with pytest.raises(UsageError) as error:
        read(*arguments, **settings)
    return str(error.value)
