"""How checkers after the first release read a reply. Stored verdicts rest on this: a change needs a new version."""
