# The CVE of an advisory that has distractor ids.
kind: extraction
