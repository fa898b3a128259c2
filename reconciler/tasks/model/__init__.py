"""The records and values of `tasks/`, with the queries, effects and jobs that its controllers ask for."""
