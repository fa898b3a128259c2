"""Actual state: the records that the ledger holds, their state machines, and their effects."""
