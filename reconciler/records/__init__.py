"""Actual state: what the ledger holds."""
