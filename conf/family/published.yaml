# The fixtures of a published Entroly artifact. Needs family.path.
kind: published
