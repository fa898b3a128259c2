"""The records and values of `merge/`, with the queries, effects and jobs that its controllers ask for."""
