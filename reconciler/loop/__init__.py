"""Observe, plan, commit, perform."""
