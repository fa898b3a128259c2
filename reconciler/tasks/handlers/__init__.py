"""The functions that answer the queries, effects and jobs of `tasks/`. They report facts."""
