# The whole context, sent once.
kind: raw
