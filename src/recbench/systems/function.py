"""A user's compressor: a Python file with `compress` and, optionally, `retrieve`."""

from typing import Any, ClassVar

from recbench.formats.protocol import Behaviour
from recbench.systems.isolated import Isolated
from recbench.systems.python_file import PythonFile


class Function(PythonFile, Isolated):
    FUNCTION: ClassVar[str] = "compress"

    def declared_behaviour(self, hello: dict[str, Any]) -> Behaviour:
        takes_llm = hello["takes_llm"] and "llm" not in self.options
        return self.behaviour(retrieves=hello["retrieves"], writes_requests=takes_llm)
