# Baseline: the head and tail that fit the budget.
kind: truncate
