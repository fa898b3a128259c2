"""The parts that every feature is built from. Nothing here knows of tasks, changes or pipelines.

- A `Record` is an immutable value with an id and a state (`record.py`). Its states are a table (`machine.py`).
- `Records` holds the live ones (`records.py`), and the `World` is one pass's transaction on them (`world.py`).
- A `Controller` looks after some states of one kind of record (`controller.py`). It moves records through the world,
  and gives each move a `Reason`. If it raises, `problems.py` holds that one record.
- The outside is reached only through the plain values of `effects.py`: a query, an effect or a job. `jobs.py` is the
  one way to follow a job, and it ends those that nobody waits for any more.

`engine/` runs all this, and says which features there are.
"""
