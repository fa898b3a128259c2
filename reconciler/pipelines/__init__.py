"""Pipelines: runs with their steps and gates, and the triggers that start them.

A `Run` freezes a pipeline. `steps` gives each `Step` a task once its dependencies have succeeded and its gates have
passed, and takes that task's result. `gates` runs a `Gate`'s check or asks a person. `triggers` and `firings` turn a
schedule or an event into a run. A step with `spawns` plans further steps: `plans` has its plan checked and approved,
and `children` starts it.
"""
