"""Living beside older scripts: their tasks' results, and their timers."""
