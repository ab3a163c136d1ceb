# A paper's id in real arXiv metadata.
kind: research
