"""Runs, steps, gates and triggers."""
