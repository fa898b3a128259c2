"""The functions that answer the queries, effects and jobs of `merge/`. They report facts."""
