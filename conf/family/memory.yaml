# The current value, after later facts supersede earlier ones.
kind: memory
