"""The records and values of `checks/`, with the queries, effects and jobs that its controllers ask for."""
