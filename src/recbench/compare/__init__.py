"""`recbench compare`: pairs two sets of per-item results, ours or another harness's."""
