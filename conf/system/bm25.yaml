# Baseline: the best chunks by BM25, with retrieval from the dropped ones.
kind: bm25
