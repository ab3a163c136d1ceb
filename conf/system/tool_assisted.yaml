# Deterministic tools, and a model chosen by calibration where they decline.
kind: tool_assisted
