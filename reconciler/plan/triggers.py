"""Starts runs on schedules and events."""

CONTROLLERS = ()
