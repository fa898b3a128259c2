"""Other systems, each with its own records, controllers and handlers."""
