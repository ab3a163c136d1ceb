# Questions made from your log or table that has none. Needs family.path.
kind: lookup
