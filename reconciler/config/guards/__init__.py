"""Checks on text and paths that come from people and agents."""
