"""A benchmark engine for proving that one LLM system beats another."""

__version__ = "0.1.0"
__all__ = ["__version__", "check"]


def check(checker: str, reply: str, expected: str) -> bool:
    """Whether `reply` is right under the named checker: `exact`, `number`, `cve` or `arxiv_id`."""
    from recbench.checkers import make_checker, require_named

    require_named(checker)
    return make_checker(checker)(reply, expected).correct
