# Dense retrieval with all-MiniLM-L6-v2 (90 MB): the nearest chunks, and retrieval from the dropped ones.
kind: embeddings
