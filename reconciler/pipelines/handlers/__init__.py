"""The functions that answer the queries, effects and jobs of `pipelines/`. They report facts."""
