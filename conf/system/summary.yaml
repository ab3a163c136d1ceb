# The model's own summary, with the call that writes it counted.
kind: summary
