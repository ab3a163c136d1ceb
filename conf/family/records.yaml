# Your own questions and answers, or a public set. Needs family.path.
kind: records
