"""Claude Code's hooks. Each module has `main(argv) -> int`, and imports little, since agents wait for it."""
