"""Attempts and checks that run on Temporal workers."""
