"""The functions that answer the queries, effects and jobs of `people/`. They report facts."""
