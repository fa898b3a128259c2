"""Runs `setup`, or copies what an earlier run of it has left."""
