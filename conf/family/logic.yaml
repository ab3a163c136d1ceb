# Transitive orderings of people.
kind: logic
