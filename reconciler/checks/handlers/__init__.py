"""The functions that answer the queries, effects and jobs of `checks/`. They report facts."""
