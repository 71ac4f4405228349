"""When an instance may start. The rules read one moment of the ledger, and record nothing."""
