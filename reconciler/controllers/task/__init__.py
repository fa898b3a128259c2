"""A task from its queue to its outcome, and its attempts."""
