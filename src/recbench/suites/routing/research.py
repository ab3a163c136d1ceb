"""The family `research`, which asks for a paper's id among real arXiv entries, and its reader of Atom feeds."""

import random
import re
import time
from pathlib import Path
from typing import Annotated, Any, ClassVar

from filelock import FileLock
from pydantic import Field

from recbench.console import note
from recbench.core.values import sha256_json
from recbench.data.readers.text import read_text
from recbench.files import cache_folder, write_atomically
from recbench.plugins import Local, Phase, Source, Text, UsageError, UserPath
from recbench.suites.routing.drawing import Draft, Sampled, SourceRecord, shuffled

_QUESTIONS = (
    ("title", 'What is the arXiv id of the paper titled "{}"?'),
    ("title", 'Give the arXiv id of "{}".'),
    ("author", "What is the arXiv id of the paper whose first author is {}?"),
)
PAUSE_S = 3.0
_TRIES = 3
_ATOM = "{http://www.w3.org/2005/Atom}"
_NO_SOURCE = (
    "Save a response of the arXiv API and pass family.research.path=FILE, "
    "or leave the family out by listing the others, as in family=arithmetic,logic."
)


class Research(Sampled):
    KIND: ClassVar[str] = "research"
    CHECKER: ClassVar[str] = "arxiv_id"

    path: Local[UserPath | None] = None
    """A saved Atom feed, or a folder of them. Unset, the feed is fetched from arXiv and cached."""
    host: Local[str] = "https://export.arxiv.org/api/query"
    """The arXiv API."""
    query: Local[Annotated[str, Text.PHRASE]] = "cat:cs.CL"
    """What to fetch. The protocol pins the digest of what came."""
    papers: Local[int] = Field(default=300, ge=12, le=2000)
    """How many entries to fetch. A third of them can be scored in each phase."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(_feed_files(path)) if path.is_dir() else path.suffix.lower() in (".xml", ".atom")

    def source(self, phase: Phase) -> Source:
        papers = read_feeds(self.path) if self.path else fetch_feed(self.host, self.query, self.papers)
        return [paper for _, paper in sorted({paper["id"]: paper for paper in papers}.items())]

    def draw(self, rng: random.Random, records: list[SourceRecord]) -> Draft | None:
        target, *others = shown = rng.sample(records, min(4, len(records)))
        key, question = rng.choice(_QUESTIONS)
        if not target[key] or any(other[key] == target[key] for other in others):
            return None
        entries = (
            "Title: {title}\nFirst author: {author}\narXiv id: {id}".format(**each) for each in shuffled(rng, shown)
        )
        return Draft("\n\n".join(entries), question.format(target[key]), target["id"], identity=target["id"])


class FeedWithoutPapers(UsageError):
    """The feed is an error page or is empty."""


def read_feeds(path: Path) -> list[dict[str, Any]]:
    """Returns the papers of a saved feed, or of a folder of them. In a folder, pages without papers are skipped."""
    if not path.is_dir():
        return _parse_feed(read_text(path, 64), path)
    papers = []
    for file in _feed_files(path):
        try:
            papers += read_feeds(file)
        except FeedWithoutPapers:
            note(f"Passing over {file}, which has no papers.")
    if not papers:
        raise UsageError(f"{path} holds no feed with papers.", _NO_SOURCE)
    return papers


def _feed_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() in (".xml", ".atom"))


def _parse_feed(text: str, where: object) -> list[dict[str, Any]]:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        feed = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise UsageError(f"{where} is not an Atom feed: {error}.", _NO_SOURCE) from None
    papers = []
    for entry in feed.iter(f"{_ATOM}entry"):
        link, title, summary, author, published = (
            " ".join((entry.findtext(_ATOM + tag) or "").split())
            for tag in ("id", "title", "summary", f"author/{_ATOM}name", "published")
        )
        if "/api/errors" in link:
            raise FeedWithoutPapers(f"{where} is an error page of arXiv: {summary}.", _NO_SOURCE)
        if (found := re.search(r"/abs/(.+?)(?:v\d+)?$", link)) and title:
            papers.append({"id": found[1], "title": title, "author": author, "year": published[:4]})
    if not papers:
        raise FeedWithoutPapers(f"{where} is an empty feed.", _NO_SOURCE)
    return papers


def fetch_feed(host: str, query: str, count: int) -> list[dict[str, Any]]:
    """Fetches one page, or reads it from the cache."""
    folder = cache_folder("arxiv")
    saved = folder / f"{sha256_json([host, query, count])[:16]}.xml"
    with FileLock(folder / "lock"):  # the rate limit holds for all processes together
        if not saved.is_file():
            write_atomically(saved, _page(host, query, count, folder / "last-request").encode())
    return read_feeds(saved)


def _page(host: str, query: str, count: int, last_request: Path) -> str:
    """Empty pages occur by chance, so they are tried again."""
    import httpx

    newest_first = {"sortBy": "submittedDate", "sortOrder": "descending"}
    parameters = {"search_query": query, "max_results": str(count), **newest_first}
    for _ in range(_TRIES):
        if last_request.exists():
            left_s = last_request.stat().st_mtime + PAUSE_S - time.time()
            time.sleep(min(PAUSE_S, max(0.0, left_s)))
        note(f"Fetching {count} entries from {host} (about {count * 2.3 / 1000:.1f} MB).")
        try:
            response = httpx.get(host, params=parameters, timeout=httpx.Timeout(60, connect=5), follow_redirects=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UsageError(f"arXiv could not be reached at {host} ({type(error).__name__}).", _NO_SOURCE) from None
        finally:
            last_request.touch()
        status = response.status_code
        if status == 400 or (status == 200 and "<entry" in response.text):
            _parse_feed(response.text, f"The answer of {host}")  # it raises for an error page
            return response.text
    problem = "an empty page" if status == 200 else f"HTTP {status}"
    raise UsageError(f"arXiv gave {problem} for {query!r} on each of {_TRIES} tries.", _NO_SOURCE)
