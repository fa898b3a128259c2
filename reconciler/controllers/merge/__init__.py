"""A change, from its snapshot to the target branch."""
