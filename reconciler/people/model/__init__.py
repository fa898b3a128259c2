"""The records and values of `people/`, with the queries, effects and jobs that its controllers ask for."""
