"""Keeps follow-ups from being forgotten."""

CONTROLLERS = ()
