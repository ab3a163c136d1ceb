# The published setting: 600 tokens for both caps, and a ratio of 0.25 for a compressor that takes one.
active_tokens: 600
evidence_tokens: 600
ratio: 0.25
