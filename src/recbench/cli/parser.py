"""Every command and option. A command's work is the function `NAME_command` in the module that it names."""

import argparse
import difflib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import recbench
from recbench.core import AXES

_EXAMPLES = """\
A command that starts with overrides runs a study:
  recbench +experiment=smoke                 one item through the whole path
  recbench +experiment=holdout_v7            the recovery holdout
  recbench system=raw,mask budget=300,600 family=lookup family.path=app.log
                                             a sweep on questions made from your log
  recbench system=raw,bm25 family=records family.path=questions.csv
  recbench prompt=answer_only,step_by_step family=arithmetic
  recbench +experiment=smoke model=ollama model.name=qwen2.5:1.5b

Each command takes --help. `recbench run --help` has the options of a run.

Exit codes: 0 complete and intact; 1 execution errors, a stopped run or not intact;
2 bad config or input; 3 a regression gate failed; 130 interrupted, and the same command resumes."""
_STUDY = "a study's folder or its study.json"
_INFO_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_REFUSED_HYDRA_FLAGS = {
    ("--config-path", "-cp"): "The shipped configs are always on the search path. Add yours with --config-dir.",
    ("--run", "-r"): "One cell runs like any sweep. Leave it out.",
    ("--experimental-rerun",): "Use `recbench rerun PROTOCOL`.",
    ("--hydra-help",): "`--cfg hydra` shows Hydra's settings, and `--info` its plugins and search path.",
}


def _run(parser: argparse.ArgumentParser) -> None:
    _plan(parser)
    _verbose(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="print the study's config, Hydra's or both, and stop"
    )
    instead.add_argument(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=_INFO_TOPICS,
        metavar="TOPIC",
        help=f"print how Hydra composes the first cell, and stop: {', '.join(_INFO_TOPICS)}",
    )
    instead.add_argument(
        "-sc", "--shell-completion", action="store_true", help='tab completion: eval "$(recbench -sc install=bash)"'
    )
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg, print only that part")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, resolve Hydra's own interpolations too")


def _plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="settings, or +experiment=NAME; a list such as a,b is swept"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="as in Hydra; a list is swept without it too")
    parser.add_argument(
        "-cd",
        "--config-dir",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="another folder of configs, besides ./conf",
    )
    parser.add_argument("-cn", "--config-name", default="config", metavar="NAME", help="the primary config (config)")


def _rerun(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("protocol", type=Path, metavar="PROTOCOL", help="a file in protocols/, or a study")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="keys that the hash leaves out, such as paths and hosts"
    )
    _verbose(parser)


def _verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="STUDY", help=f"{_STUDY}, or an entroly.model-recovery.v1 file")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="for replay: where the model and compressors are, as in rerun"
    )
    parser.add_argument(
        "--replay", default="0", metavar="N", help="run the system and the model again for N random calls, or `all`"
    )
    _code(parser, "run this family, checker or system of yours, or for replay this backend")


def _code(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--code", type=Path, action="append", default=[], metavar="FILE", help=text)


def _compare(parser: argparse.ArgumentParser) -> None:
    kinds = "a study (STUDY:CELL for one cell), an lm-eval samples file, an Inspect log, or a table of id and score"
    parser.add_argument("a", metavar="A", help=kinds)
    parser.add_argument("b", metavar="B", help="the same")
    parser.add_argument(
        "--margin", type=float, metavar="M", help="test whether A is no worse than B within this: 0.05 is 5 points"
    )
    parser.add_argument("--score", metavar="NAME", help="the metric, scorer or column, where a file has several")
    parser.add_argument("--score-a", metavar="NAME", help="the same, for A alone")
    parser.add_argument("--score-b", metavar="NAME", help="the same, for B alone")
    parser.add_argument("--filter", metavar="NAME", help="the lm-eval filter, where a file has several")
    parser.add_argument("--filter-a", metavar="NAME", help="the same, for A alone")
    parser.add_argument("--filter-b", metavar="NAME", help="the same, for B alone")
    grouping = parser.add_mutually_exclusive_group()
    grouping.add_argument(
        "--group", metavar="NAME", help="the column or field that names an item's document (group, or else context)"
    )
    grouping.add_argument("--independent", action="store_true", help="count each item alone, whatever its group")
    parser.add_argument(
        "--weigh",
        choices=("items", "groups"),
        default="items",
        metavar="WHAT",
        help="items weighs each item the same, and groups each group (items)",
    )
    parser.add_argument(
        "--errors",
        choices=("zero", "drop"),
        default="zero",
        metavar="HOW",
        help="zero counts an errored sample as 0, and drop leaves it out (zero)",
    )
    parser.add_argument("--id-offset", type=int, metavar="N", help="pair each id of A with that id plus N in B")
    parser.add_argument("--trust-ids", action="store_true", help="pair ids even where their content differs")
    parser.add_argument("--json", action="store_true", help="print one comparison object")


def _power(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effect", type=float, help="the true lead of a over b: 0.25 is 25 points (0 with --margin)")
    parser.add_argument("--margin", type=float, help="plan for a claim of no worse within this: 0.05 is five points")
    parser.add_argument("--n", type=int, help="the number of items; with --effect or --margin, prints the power")
    parser.add_argument(
        "--against", type=float, help="the share of items that only the worse side gets (0, or 0.05 with --margin)"
    )
    parser.add_argument(
        "--grouped", action="store_true", help="count groups, for the test of grouped, graded, repeated or stopped runs"
    )
    parser.add_argument("--power", type=float, default=0.8, help="the wanted chance of a claim (0.8)")
    parser.add_argument("--threshold", type=float, default=0.05, help="the policy's threshold (0.05)")
    parser.add_argument("--comparisons", type=int, default=1, help="how many the study makes (1)")


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="STUDY", help=_STUDY)
    parser.add_argument(
        "--format",
        choices=["html", "markdown", "md", "csv", "text"],
        metavar="FORMAT",
        help="write only html, markdown or csv (all three), or with text print what --verbose does",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="where to write (the study's folder)")
    _code(parser, "run this system of yours, for the tables of its details")


def _label(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="STUDY", help=_STUDY)
    parser.add_argument("file", type=Path, nargs="?", metavar="FILE", help="the filled sheet, as XLSX or CSV")
    _code(parser, "run this family of yours for its items, or this system for its tables in the report")


def _log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="STUDY", help=_STUDY)
    _places(parser)


def _ui(parser: argparse.ArgumentParser) -> None:
    _places(parser)
    parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (5000)")


def _places(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="paths.root=FOLDER, or a key of `tracking`")


def _list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help=f"one of experiment, {', '.join(AXES)} (all)")


def _doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", metavar="model.host=URL", help="also ask this server which models it has")


def _verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="print every table, comparison and limitation")


class Command(NamedTuple):
    module: str
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]


COMMANDS = {
    "run": Command("run", "run a study; this word may be left out", _run),
    "plan": Command("plan", "the calls, tokens, cost and power of a study, without running it", _plan),
    "rerun": Command("run", "run a frozen protocol again, or name what has changed since", _rerun),
    "verify": Command("stored", "check a study or a published result", _verify),
    "compare": Command("statistics", "pair two sets of per-item results", _compare),
    "power": Command("statistics", "the items that an effect or a margin needs, or what a size can show", _power),
    "history": Command("stored", "the studies of this project, each with its model, data and verdict", _places),
    "report": Command("stored", "write a study's report as HTML, Markdown or CSV", _report),
    "label": Command("label", "write a blind sheet for a person to mark, or read it back", _label),
    "log": Command("stored", "log a saved study to MLflow", _log),
    "ui": Command("stored", "open MLflow on this project's runs", _ui),
    "list": Command("installed", "the choices in each group", _list),
    "doctor": Command("installed", "what is installed and reachable", _doctor),
}


def make_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Returns the program's parser, and the parser of each command."""
    parser = argparse.ArgumentParser(
        prog="recbench",
        description="Find out whether one LLM system can replace another.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"recbench {recbench.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, (_, summary, add_arguments) in COMMANDS.items():
        add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser, commands.choices


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser, by_command = make_parsers()
    if words in ([], ["help"]):
        words = ["--help"]
    if words[0] not in (*COMMANDS, "-h", "--help", "--version"):
        if words[0].isalpha() and (guesses := difflib.get_close_matches(words[0], COMMANDS, n=1, cutoff=0.7)):
            parser.error(f"{words[0]!r} is not a command. Did you mean {guesses[0]}?")
        words = ["run", *words]
    for flags, fix in _REFUSED_HYDRA_FLAGS.items():
        if words[0] == "run" and any(word.partition("=")[0] in flags for word in words):
            parser.error(f"recbench does not support Hydra's {flags[0]}. {fix}")
    # argparse leaves over the overrides that follow an option, as in `system=raw -m budget=300`.
    arguments, left_over = parser.parse_known_args(words)
    if "overrides" in arguments and not any(word.startswith("-") for word in left_over):
        arguments.overrides += left_over
    elif left_over:
        by_command[arguments.command].error(f"unrecognized arguments: {' '.join(left_over)}")
    return arguments
