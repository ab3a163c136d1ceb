"""From the pick of a development sweep to the command that tests it on the holdout."""
