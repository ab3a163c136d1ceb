"""Finds the contexts of a file that are copies of one document, apart from request ids, timestamps and the like.

Likeness alone cannot tell such copies from different documents on one template, so the answers decide too. A protocol
pins the groups that are found here, so any change to these rules needs a new version of `records`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from recbench.core.item import document_name
from recbench.core.values import sha256_json
from recbench.data.outlines import Outline
from recbench.data.questions import Question
from recbench.data.wordings import Index, Wordings
from recbench.scorers.text import canonical

_KEPT = ((), ("number",), ("number", "time"))
"""The kinds of value that count as facts. Where the answers depend on a blanked value, the next of these is tried."""
_FEWEST_TO_OUTVOTE = 3
"""This many copies that agree show that a single one with another answer is mislabelled."""
_TEMPLATE_FACTOR = 5
"""A context with other answers shows a template if it is within this many words for each place where copies differ."""
_MOST_RIVALS = 8


@dataclass(slots=True)
class _Document:
    """One context, however many rows ask about it."""

    outline: str
    """The name of its outline."""
    group: str
    asked: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The answers to each question, by the name of the question's outline."""
    hidden: tuple[str, ...] = ()
    """The answers that its outline blanks."""


@dataclass(slots=True)
class _Cluster:
    """Contexts with the same answers, each of which is a copy of the first."""

    documents: list[_Document]
    buckets: list[int]
    places: int = 0
    """The most places in which one of them differs from the first."""

    @property
    def leader(self) -> str:
        return self.documents[0].outline


class NearDuplicates:
    """Groups the rows that have a context and no group. It keeps hashes and answers in memory, and no context."""

    def __init__(self, read: Callable[[], Iterable[Question]]) -> None:
        """`read` gives the rows of the file. It is called again only if some answers depend on a blanked value."""
        self._documents: dict[str, _Document] = {}
        self._questions: dict[int, str] = {}
        self._disputed: set[str] = set()
        with closing(Wordings()) as wordings:
            unsettled = self._group_by_outline(_ungrouped(read()), _KEPT[0], wordings)
            _join_reworded((each for name, each in self._documents.items() if name not in unsettled), wordings)
        for kept in _KEPT[1:]:
            if unsettled:
                unsettled = self._group_by_outline((row for row in _ungrouped(read()) if row[1] in unsettled), kept)
        for name in unsettled:
            self._documents[name] = _Document(name, name)

    def group_of(self, question: Question) -> str:
        """Returns the group that the row has or that was found for it. A row without a context has none."""
        name = None if question.group else document_name(question.context)
        return self._documents[name].group if name else question.group

    def fingerprints(self, number: int, question: Question) -> list[str]:
        """Returns hashes that the row shares with those that ask its question of a copy, and have its answers.

        `number` counts the rows from 1. A false match would cost the user a holdout, so only an equal outline counts,
        and only if no answer in the file disputes it. A context that is its own outline needs no hash.
        """
        name = document_name(question.context)
        if name is None or number not in self._questions:
            return []
        outline = self._documents[name].outline
        if outline == name or outline in self._disputed:
            return []
        return [_name([outline, self._questions[number], _united((), question.answers)])]

    def sizes(self) -> list[int]:
        """Returns the number of different contexts in each group that has several."""
        return [size for size in Counter(each.group for each in self._documents.values()).values() if size > 1]

    def _group_by_outline(
        self, rows: Iterable[tuple[int, str, Question]], kept: tuple[str, ...], wordings: Wordings | None = None
    ) -> set[str]:
        """Returns the names of the contexts whose outline is a template, since one question has several answers."""
        documents: dict[str, _Document] = {}
        outline_of = lru_cache(maxsize=4)(Outline.of)
        for number, name, question in rows:
            outline = outline_of(question.context, kept)
            if name not in documents:
                own = document_name(outline.text) or name
                documents[name] = _Document(own, own)
                if wordings:
                    wordings.add(own, outline.text)
            document = documents[name]
            asked = self._questions[number] = _name(outline.blank(question.question))
            document.asked[asked] = _united(document.asked.get(asked, ()), question.answers)
            document.hidden = _united(document.hidden, filter(outline.hides, question.answers))
        self._documents |= documents
        _separate_by_hidden_answers(list(documents.values()))
        templates = set()
        for group, copies in _by_group(documents.values()).items():
            for _, agreeing, others in _votes(copies).values():
                if others and not _is_mislabelled(others, agreeing):
                    templates.add(group)
                elif others:
                    self._disputed.add(copies[0].outline)
        return {name for name, each in documents.items() if each.group in templates}


def _ungrouped(questions: Iterable[Question]) -> Iterator[tuple[int, str, Question]]:
    for number, question in enumerate(questions, 1):
        if not question.group and (name := document_name(question.context)):
            yield number, name, question


def _separate_by_hidden_answers(documents: list[_Document]) -> None:
    """An id or a time is a fact where it is the answer, so contexts that differ in such answers are not copies."""
    kinds = Counter(outline for outline, _ in {(each.outline, each.hidden) for each in documents if each.hidden})
    for each in documents:
        if each.hidden and kinds[each.outline] > 1:
            each.group = _name([each.outline, each.hidden])


def _by_group(documents: Iterable[_Document]) -> dict[str, list[_Document]]:
    groups = defaultdict(list)
    for each in documents:
        groups[each.group].append(each)
    return groups


def _votes(copies: list[_Document]) -> dict[str, tuple[str, int, int]]:
    """Returns for each question its commonest answer, and the numbers of contexts that do and do not accept it."""
    given = defaultdict(list)
    for each in copies:
        for asked, answers in each.asked.items():
            given[asked].append(answers)
    votes = {}
    for asked, lists in sorted(given.items()):
        counts = Counter(sorted(answer for answers in lists for answer in answers or ("",)))
        [(answer, agreeing)] = counts.most_common(1)
        votes[asked] = answer, agreeing, len(lists) - agreeing
    return votes


def _is_mislabelled(others: int, agreeing: int) -> bool:
    return others == 1 and agreeing >= _FEWEST_TO_OUTVOTE


def _join_reworded(documents: Iterable[_Document], wordings: Wordings) -> None:
    """Joins groups that have the same questions and answers, and differ in a few places, such as a duration."""
    alike: dict[tuple[str, ...], dict[tuple[str, ...], list[list[_Document]]]] = defaultdict(dict)
    for _, copies in sorted(_by_group(documents).items()):
        votes = _votes(copies)
        alike[tuple(votes)].setdefault(tuple(answer for answer, _, _ in votes.values()), []).append(copies)
    for questions, by_answers in alike.items():
        if all(len(groups) == 1 for groups in by_answers.values()):
            continue
        classes = {answers: _cluster(groups, wordings) for answers, groups in by_answers.items()}
        rivals = _Rivals(classes)
        for answers, clusters in classes.items():
            uses = Counter(tuple(each.buckets) for each in clusters)
            for cluster in clusters:
                if cluster.places and (copies := _confirmed(cluster, rivals.of(cluster, answers), wordings)):
                    # A name that ignores the values keeps the group on its side of the split as copies are added.
                    is_unique = uses[tuple(cluster.buckets)] == 1
                    name = _name([questions, answers, cluster.buckets]) if is_unique else copies[0].group
                    for each in copies:
                        each.group = name


def _cluster(groups: list[list[_Document]], wordings: Wordings) -> list[_Cluster]:
    """Each group must be close to the first of its cluster, so small differences cannot add up."""
    clusters: list[_Cluster] = []
    index = Index()
    for copies in groups:
        wording = wordings[copies[0].outline]
        for cluster in (clusters[at] for at in index.nearest(wording.buckets)):
            if places := wordings[cluster.leader].places_changed_in(wording):
                cluster.documents += copies
                cluster.places = max(cluster.places, places)
                break
        else:
            index.add(len(clusters), wording.buckets)
            clusters.append(_Cluster(copies, wording.buckets))
    return clusters


class _Rivals:
    """Finds, for a cluster, a few clusters with other answers that may be on its template."""

    def __init__(self, classes: dict[tuple[str, ...], list[_Cluster]]) -> None:
        self._sample = {answers: clusters[0] for answers, clusters in islice(classes.items(), _MOST_RIVALS)}
        wanted = {
            bucket for clusters in classes.values() for each in clusters if each.places for bucket in each.buckets
        }
        self._buckets: dict[int, dict[tuple[str, ...], _Cluster]] = {bucket: {} for bucket in wanted}
        for answers, clusters in classes.items():
            for each in clusters:
                for bucket in wanted.intersection(each.buckets):
                    if len(self._buckets[bucket]) < _MOST_RIVALS:
                        self._buckets[bucket].setdefault(answers, each)

    def of(self, cluster: _Cluster, answers: tuple[str, ...]) -> list[_Cluster]:
        found = [self._sample, *(self._buckets[bucket] for bucket in cluster.buckets)]
        return list({id(each): each for some in found for other, each in some.items() if other != answers}.values())


def _confirmed(cluster: _Cluster, rivals: list[_Cluster], wordings: Wordings) -> list[_Document]:
    """Returns the cluster's contexts and a mislabelled copy, if it has one. Returns none if it is a template."""
    leader = wordings[cluster.leader]
    near = [each for each in rivals if leader.is_within(_TEMPLATE_FACTOR * cluster.places, wordings[each.leader])]
    others = [document for each in near for document in islice(each.documents, 2)]
    if not others:
        return cluster.documents
    if _is_mislabelled(len(others), len(cluster.documents)) and leader.places_changed_in(wordings[others[0].outline]):
        return [*cluster.documents, *others]
    return []


def _united(answers: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*answers, *map(canonical, others)}))


def _name(value: object) -> str:
    return sha256_json(value)[:16]
