"""Signing, checking, exporting and restoring the ledger."""
