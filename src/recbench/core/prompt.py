"""Turns a context and a question into messages."""

import re
from dataclasses import dataclass

from recbench.core.messages import Message, Request
from recbench.core.settings import Settings
from recbench.core.values import sha256_json

DEFAULT_PROMPT = "default"
"""The choice that leaves the family's own prompt as it is."""
_PLACEHOLDER = re.compile(r"\{(context|question)\}")


class Example(Settings):
    context: str = ""
    question: str
    answer: str


@dataclass(frozen=True)
class Prompt:
    template: str
    system: str | None = None
    examples: tuple[Example, ...] = ()
    answer_after: str | None = None
    trims: bool = False
    """Drop the blank lines that an empty context leaves at either end of a message."""

    @property
    def shows_context(self) -> bool:
        return "{context}" in self.template or "{context}" in (self.system or "")

    @property
    def sha256(self) -> str:
        """Identifies what the model is shown, whatever name the prompt has."""
        return sha256_json([self.template, self.system, [each.hashed_fields() for each in self.examples]])

    def render(self, context: str, question: str) -> tuple[Message, ...]:
        messages = []
        if self.system:
            messages.append(Message(role="system", content=self._fill(self.system, context, question)))
        for example in self.examples:
            messages.append(Message(role="user", content=self._fill(self.template, example.context, example.question)))
            messages.append(Message(role="assistant", content=example.answer))
        return (*messages, Message(role="user", content=self._fill(self.template, context, question)))

    def request(self, context: str, question: str) -> Request:
        return Request(self.render(context, question), context=context)

    def around_the_context(self, question: str) -> tuple[str, str]:
        """What the user's message says before its context, and after it."""
        before, _, after = self.template.rpartition("{context}")
        return self._fill(before, "", question).strip(), self._fill(after, "", question).strip()

    def reaches_answer(self, reply: str) -> bool:
        """Whether `reply` has any text where its answer should be."""
        has_marker = not self.answer_after or self.answer_after.lower() in reply.lower()
        return has_marker and bool(self.final_answer(reply).strip())

    def final_answer(self, reply: str) -> str:
        """The part of `reply` that is judged."""
        if not self.answer_after:
            return reply
        *before, last = re.split(re.escape(self.answer_after), reply, flags=re.IGNORECASE)
        # In "**Answer:** 42", the emphasis closes after the marker.
        return last.removeprefix("**").strip() if before else reply

    def _fill(self, template: str, context: str, question: str) -> str:
        # In one pass, so that braces in the context or the question stay text.
        text = _PLACEHOLDER.sub(lambda found: context if found[1] == "context" else question, template)
        return text.strip() if self.trims and not context else text
