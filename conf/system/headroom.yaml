# Headroom's compression, with the original kept in its store.
kind: headroom
