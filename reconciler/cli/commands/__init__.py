"""One module to a command: a docstring, `run(args)`, and `configure(parser)` if it takes arguments."""
