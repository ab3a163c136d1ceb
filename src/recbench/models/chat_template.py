"""From messages to a local model's tokens, and from its tokens to a reply."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Message, Reply, Request, Tool, ToolCall
from recbench.models.tool_syntax import CLOSING, OPENING, read_bare, read_tagged


def transcript(request: Request) -> str:
    """For a model that knows no roles."""
    if request.is_plain:
        return request.text
    turns = [f"{message.role.capitalize()}: {message.content}" for message in request.messages]
    return "\n\n".join([*turns, "Assistant:"])


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    @classmethod
    def load(cls, folder: Path) -> "ChatTemplate":
        import transformers

        try:
            with quiet_transformers():
                return cls(transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False))
        except Exception as error:  # each tokenizer fails in its own way
            reason = str(error).strip().partition("\n")[0][:300]
            raise UsageError(
                f"The tokenizer in {folder} could not be loaded: {reason}",
                "The backend needs one that transformers knows without remote code.",
            ) from error

    def encode(self, request: Request) -> list[int]:
        """Raises `ItemError` for a request that the model cannot take."""
        if request.tools and self._read_calls is None:
            raise ItemError("the model's chat template has no tools, or writes their calls in an unknown form")
        if not self.tokenizer.chat_template:
            return list(self.tokenizer.encode(transcript(request)))
        return list(self.tokenizer.encode(self._render(request), add_special_tokens=False))  # the template has the BOS

    def read(self, request: Request, tokens: Sequence[int]) -> Reply:
        """The text and tool calls of `tokens`, which must not hold the end token."""
        if not request.tools or self._read_calls is None:
            return Reply(text=self.tokenizer.decode(tokens, skip_special_tokens=True))
        return self._read_calls(self.tokenizer.decode([token for token in tokens if token not in self._hidden]))

    def cannot_take(self, trial: Request) -> str | None:
        try:
            shown = self.tokenizer.decode(self.encode(trial))
        except ItemError as error:
            return str(error)
        dropped = [message.role for message in trial.messages if message.content not in shown]
        return f"its chat template leaves out the {dropped[0]} message" if dropped else None

    def _render(self, request: Request) -> str:
        messages = [message.as_openai(parse_arguments=True) for message in request.messages]
        tools = [tool.as_openai() for tool in request.tools] or None
        try:
            return str(self.tokenizer.apply_chat_template(messages, tools, add_generation_prompt=True, tokenize=False))
        except Exception as error:  # a template is a program, and raises what it likes
            raise ItemError(f"the model's chat template refuses these messages: {str(error)[:200]}") from None

    @cached_property
    def _read_calls(self) -> Callable[[str], Reply] | None:
        """Chosen by how the template itself writes a call. None where it shows no tools, or writes another form."""
        if not self.tokenizer.chat_template:
            return None
        messages = (
            Message(role="user", content="Look it up."),
            Message(
                role="assistant",
                content="",
                tool_calls=(ToolCall(id="a1b2c3d4e", name="look_up", arguments='{"key": 7}'),),
            ),
            Message(role="tool", content="Nothing.", tool_call_id="a1b2c3d4e"),
        )
        tool = Tool(name="look_up", description="Finds an entry by its key.")
        try:
            text = "".join(self._render(Request(messages, (tool,))).split())
        except ItemError:
            return None
        if "".join(tool.description.split()) not in text:
            return None
        if f'{OPENING}{{"name":"look_up","arguments":{{"key":7}}}}{CLOSING}' in text:
            return read_tagged
        return read_bare if '{"name":"look_up","parameters":{"key":7}}' in text else None

    @cached_property
    def _hidden(self) -> set[int]:
        """The special tokens, apart from the tags of a tool call."""
        added = self.tokenizer.added_tokens_decoder.items()
        return {number for number, token in added if token.special and token.content not in (OPENING, CLOSING)}
