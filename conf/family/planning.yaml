# Any valid order of steps with dependencies.
kind: planning
