"""What recbench stores: protocols, studies, rows, journals and the ledger."""
