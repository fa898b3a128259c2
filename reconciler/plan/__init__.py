"""Pure controllers: they decide, and touch nothing."""
