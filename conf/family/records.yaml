# Your own contexts, questions and answers. Needs family.path.
kind: records
