"""From messages to a local model's tokens, and from its tokens to a reply."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Message, Reply, Request, Tool, ToolCall, Usage, json_object
from recbench.models.base import (
    CALL_CLOSING,
    CALL_OPENING,
    THINK_CLOSING,
    THINK_OPENING,
    split_reasoning,
    template_messages,
    transcript,
)
from recbench.models.constraints import with_allowed_calls

_TAGGED = re.compile(f"{CALL_OPENING}(.*?){CALL_CLOSING}", re.DOTALL)
_FIXED_DAY = datetime(2024, 7, 26)
"""A template gets it as today's date, so that its prompts stay the same. It is the one that Llama 3 falls back to."""
# transformers passes a template no function, so a macro takes the place of its own.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format.replace('%-', '%')) %}"
    "{% for code, part in date_parts.items() %}{% set date.text = date.text.replace(code, part) %}{% endfor %}"
    "{{ date.text }}{% endmacro %}"
)
_DATE_PARTS = {f"%{code}": _FIXED_DAY.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTwxXyYzZ"}

# These are response templates for transformers' parser. It has none for gpt-oss, and its own for Gemma 4 takes a
# reply that ends inside the channel's name for an answer.
_GEMMA = {
    "start_anchor": ["<|turn>model\n", "<tool_response|>"],
    "fields": {"reasoning": {"open_pattern": r"<\|channel>(?:thought)?", "close": "<channel|>"}, "content": {}},
}
_GPT_OSS = {
    "start_anchor": "<|start|>assistant",
    "fields": {
        # A message with a recipient is meant for a tool, so it is no answer either.
        "reasoning": {"open_pattern": r"(?:<\|channel\|>analysis|to=).*?<\|message\|>", "close": "<|end|>"},
        "content": {"open": "<|message|>", "close": "<|end|>"},
    },
}
_DELIMITERS = ("open", "open_pattern", "close", "close_pattern")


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
    def __init__(self, tokenizer: Any, thinking: bool | None = None, stop: Sequence[str] = ()) -> None:
        self.tokenizer, self._thinking, self._stop = tokenizer, thinking, stop

    @classmethod
    def load(cls, folder: Path, thinking: bool | None = None, stop: Sequence[str] = ()) -> "ChatTemplate":
        import transformers

        try:
            with quiet_transformers():
                return cls(transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False), thinking, stop)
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
        text = self._render(request, self._thinking)
        return list(self.tokenizer.encode(text, add_special_tokens=False))  # the template has the BOS

    def read(self, request: Request, tokens: Sequence[int]) -> Reply:
        """Reads the reasoning, text and tool calls in `tokens`, which must not hold the end token."""
        read_calls = self._read_calls if request.callable_tools else None
        kept = {THINK_OPENING, THINK_CLOSING, *((CALL_OPENING, CALL_CLOSING) if read_calls else ())}
        hidden = {number: text for number, text in self._special_tokens.items() if text not in kept}
        if self._response_template:
            marks = [hidden[token] for token in tokens if token in hidden]
            thoughts, answer = (
                self._before_stop(_without(marks, each)).strip() for each in self._parse(request, tokens)
            )
        else:
            text = self._before_stop(self.tokenizer.decode([token for token in tokens if token not in hidden]))
            thoughts, answer = split_reasoning(text, is_open=self._opens_reasoning)
        reply = read_calls(answer) if read_calls else Reply(text=answer)
        return with_allowed_calls(request, reply).model_copy(update={"reasoning": thoughts})

    def usage(self, prompt_tokens: int, output_tokens: int, reply: Reply) -> Usage:
        thought = min(len(self.tokenizer.encode(reply.reasoning, add_special_tokens=False)), output_tokens)
        return Usage(prompt_tokens=prompt_tokens, output_tokens=output_tokens, reasoning_tokens=thought)

    def reached_stop(self, tokens: Sequence[int]) -> bool:
        """Whether the last tokens of a reply spell a stop sequence."""
        if not self._stop:
            return False
        longest = max(len(each.encode()) for each in self._stop)
        text = self.tokenizer.decode(tokens[-longest - 1 :], skip_special_tokens=True)
        return any(each in text for each in self._stop)

    def ignores_thinking(self) -> bool:
        """Whether the template cannot follow `model.thinking`.

        Without a switch, a model reasons if its template starts the reasoning or has special tokens for it.
        """
        if self._thinking is None or self._preamble(True) != self._preamble(False):
            return False
        return self._thinking != (self._opens_reasoning or self._response_template is not None)

    def cannot_take(self, trial: Request) -> str | None:
        try:
            shown = self.tokenizer.decode(self.encode(trial))
        except ItemError as error:
            return str(error)
        dropped = [message.role for message in trial.messages if message.text not in shown]
        return f"its chat template leaves out the {dropped[0]} message" if dropped else None

    def _before_stop(self, text: str) -> str:
        return text[: min((text.index(each) for each in self._stop if each in text), default=len(text))]

    def _parse(self, request: Request, tokens: Sequence[int]) -> tuple[str, str]:
        """Returns the reasoning and the answer. The parser reads the prompt too, since that may open either."""
        prompt = self._render(request, self._thinking)
        parser = self.tokenizer.get_response_parser(self._response_template, prefix=prompt)
        found = {"reasoning": "", "content": ""}
        # The parser's own result would have text from the prompt, and only the last passage of each field.
        for event in [*parser.feed(self.tokenizer.decode(tokens)), *parser.finalize()[1]]:
            found[event["field"]] += "\n" if event["type"] == "region_open" else event.get("text", "")
        return found["reasoning"].removeprefix("\n"), found["content"].removeprefix("\n")

    def _render(self, request: Request, thinking: bool | None) -> str:
        messages = template_messages(request)
        tools = [tool.as_openai() for tool in request.tools] or None
        options: dict[str, Any] = {"add_generation_prompt": True, "tokenize": False}
        if thinking is not None:
            options |= {"enable_thinking": thinking, "thinking": thinking}  # Qwen's name, and Granite's
        try:
            source = self.tokenizer.get_chat_template(tools=tools)
            if "strftime_now" in source:
                options |= {"chat_template": f"{_FIXED_CLOCK}\n{source}", "date_parts": _DATE_PARTS}
            return str(self.tokenizer.apply_chat_template(messages, tools, **options))
        except Exception as error:  # a template is a program, and raises what it likes
            raise ItemError(f"the model's chat template refuses these messages: {str(error)[:200]}") from None

    def _preamble(self, thinking: bool | None) -> str:
        """Renders a sample message, to show what the template puts around it."""
        try:
            return self._render(Request.of("Hello."), thinking) if self.tokenizer.chat_template else ""
        except ItemError:
            return ""

    @cached_property
    def _opens_reasoning(self) -> bool:
        return self._preamble(self._thinking).rstrip().endswith(THINK_OPENING)

    @cached_property
    def _response_template(self) -> dict[str, Any] | None:
        """Describes how the model marks its reasoning. It is None if the model has no such marks, or uses `<think>`."""
        if not (source := self.tokenizer.chat_template):
            return None
        if "<|channel>" in str(source):
            return _GEMMA
        if "<|channel|>analysis" in str(source):
            return _GPT_OSS
        shipped = self.tokenizer.response_template or {}
        fields = shipped.get("fields", {})
        reasoning = fields.get("reasoning_content") or fields.get("thinking") or fields.get("reasoning")
        if not reasoning or THINK_CLOSING in str(reasoning):
            return None
        # The other keys convert values, which fails on a reply that is cut off.
        template = {key: value for key, value in shipped.items() if key.startswith("start_anchor")}
        template["fields"] = {
            name: {key: field[key] for key in _DELIMITERS if key in field}
            for name, field in {"reasoning": reasoning, "content": fields.get("content", {})}.items()
        }
        try:
            self.tokenizer.get_response_parser(template, prefix="")
        except ValueError:
            return None
        return template

    @cached_property
    def _read_calls(self) -> Callable[[str], Reply] | None:
        """Reads calls as this template writes them. It is None if the template has no tools, or another form."""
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
            text = "".join(self._render(Request(messages, (tool,)), self._thinking).split())
        except ItemError:
            return None
        if "".join(tool.description.split()) not in text:
            return None
        if f'{CALL_OPENING}{{"name":"look_up","arguments":{{"key":7}}}}{CALL_CLOSING}' in text:
            return read_tagged
        return read_bare if '{"name":"look_up","parameters":{"key":7}}' in text else None

    @cached_property
    def _special_tokens(self) -> dict[int, str]:
        return {number: token.content for number, token in self.tokenizer.added_tokens_decoder.items() if token.special}


def _without(marks: Sequence[str], text: str) -> str:
    for mark in marks:
        text = text.replace(mark, "")
    return text


def read_tagged(text: str) -> Reply:
    """Reads tool calls that are JSON between tags, as Granite, Qwen and Hermes write them."""
    if CALL_OPENING not in text:
        return Reply(text=text)
    rest = _TAGGED.sub("", text).strip()
    if CALL_OPENING in rest:
        return Reply(text=text, tool_error="a tool call does not end")
    return _with_calls(text, rest, _TAGGED.findall(text))


def read_bare(text: str) -> Reply:
    """Reads a tool call that is one JSON object with a name, as Llama 3 writes it."""
    is_call = re.match(r'\s*\{\s*"(name|type)"\s*:', text) and re.search(r'"(parameters|arguments)"\s*:', text)
    return _with_calls(text, "", [text]) if is_call else Reply(text=text)


def _with_calls(text: str, rest: str, written: list[str]) -> Reply:
    calls = []
    for each in written:
        call = json_object(each)
        if call is None or not isinstance(name := call.get("name"), str):
            return Reply(text=text, tool_error="a tool call is not a JSON object with a name")
        arguments = call.get("arguments", call.get("parameters", {}))
        as_text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        calls.append(ToolCall(name=name, arguments=as_text))
    return Reply(text=rest, tool_calls=tuple(calls))
