"""State machines, as tables."""
