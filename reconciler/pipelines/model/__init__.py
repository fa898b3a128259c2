"""The records and values of `pipelines/`, with the queries, effects and jobs that its controllers ask for."""
