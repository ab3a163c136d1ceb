"""The family `articles`: each whole article of a SQuAD file is compressed for one question, and asked the others."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from recbench.core.errors import UsageError
from recbench.core.item import Item, Phase, Task
from recbench.core.settings import Text
from recbench.core.values import sha256_json
from recbench.data.base import Source
from recbench.data.judged import Judgeable
from recbench.data.listed import Documents, phase_by_hash
from recbench.data.readers.cells import as_text
from recbench.data.readers.json_rows import MAX_JSON_MB, parse_json_text
from recbench.data.readers.text import misreadings, read_text
from recbench.scorers.text import mentions


class Articles(Documents, Judgeable):
    KIND: ClassVar[str] = "articles"

    prompt: Annotated[str, Text.LITERAL] = (
        "{context}\n\nQuestion: {question}\n\nAnswer with the shortest phrase from the text. Do not write a sentence."
    )
    checker: Literal["f1", "squad", "squad_f1", "short_answer", "contains", "exact", "judge"] = "f1"
    """`squad_f1` and `squad` are SQuAD's own two measures."""

    def source(self, phase: Phase) -> Source:
        path = self.required_path()
        parsed = parse_json_text(path, read_text(path, MAX_JSON_MB), 1)
        try:
            articles = [self._document(article) for article in parsed["data"]]
        except (LookupError, TypeError) as error:
            raise UsageError(
                f"{path} is not in SQuAD's layout ({error!r}).",
                "It needs data[].paragraphs[] with context and qas. For another file, pass family=records.",
            ) from None
        by_hash = {each["records"][0]: each for each in articles if each["questions"]}
        own = [by_hash[name] for name in sorted(by_hash) if phase_by_hash(name, self.holdout_share) is phase]
        if not own:
            raise UsageError(
                f"{path} has no article with two answered questions in the {phase} phase.",
                "Give a file with more articles, or change family.holdout_share.",
            )
        return self.up_to_n_questions(own)

    def items_in(self, record: dict[str, Any]) -> Iterator[Item]:
        for asked in record["questions"]:
            expected, *accepted = asked["answers"]
            task = Task(record["context"], asked["question"], record["first_question"])
            yield Item(asked["id"], task, expected, tuple(accepted), labels={"title": record["title"]})

    def hashes_if_misread(self, source: Source) -> Iterator[str]:
        return (_name_of(context) for record in source for [context] in misreadings(record["context"]))

    def checker_kind(self) -> str:
        return self.checker

    def limitations(self) -> list[str]:
        return ["If the articles are public, the model may have been trained on them and may answer without reading."]

    def _document(self, article: Any) -> dict[str, Any]:
        """The questions are in the order of a hash, so that they come from all paragraphs."""
        context = "\n\n".join(as_text(paragraph["context"]) for paragraph in article["paragraphs"])
        questions = {}
        for asked in (each for paragraph in article["paragraphs"] for each in paragraph["qas"]):
            question = as_text(asked["question"]).strip()
            answers = list(dict.fromkeys(as_text(answer["text"]) for answer in asked["answers"]))
            if answers and not any(mentions(question, answer) for answer in answers):  # an echo would be right
                questions[question] = {"id": as_text(asked["id"]), "question": question, "answers": answers}
        ordered = [questions[each] for each in sorted(questions, key=sha256_json)]
        others = [each for each in ordered[1:] if set(each["answers"]).isdisjoint(ordered[0]["answers"])]
        return {
            "context": context,
            "title": as_text(article.get("title")),
            "first_question": ordered[0]["question"] if ordered else None,
            "questions": others[: self.questions],
            "records": [_name_of(context)],
        }


def _name_of(article: str) -> str:
    return sha256_json(article.split())
