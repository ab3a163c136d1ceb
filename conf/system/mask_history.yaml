# Baseline for conversations: all but the last system.keep tool results become a placeholder.
kind: mask_history
