"""How notices and promises reach people."""
