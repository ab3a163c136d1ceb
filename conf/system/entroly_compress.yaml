# Entroly's other entry point, which also cuts prose and plain logs. It cannot retrieve.
kind: entroly
entry: compress
