"""The loop that runs the features, and the tables that wire them together.

One pass observes, plans, commits and runs what the new states owe (`reconciler.py`). `planner.py` makes the plan,
`effect_runner.py` runs the effects, and `job_server.py` is where a job runs. `loop.py` repeats passes for `tick` and
`watch`, and `dry_run.py` repeats them against an imagined outside.

The wiring is three tables: `phases.py` has the controllers in their order, `handlers.py` the function that answers each
query, effect and job, and `executors.py` the places where an attempt can run. `store/kinds.py` lists the records.
"""
