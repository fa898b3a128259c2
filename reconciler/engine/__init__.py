"""Observe, plan, commit, and run the effects."""
