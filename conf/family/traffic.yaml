# The recorded calls of your own agent or chat product. Needs family.path.
kind: traffic
