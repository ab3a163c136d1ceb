"""The second version of the first release's checkers, and the first of those that came with it."""
