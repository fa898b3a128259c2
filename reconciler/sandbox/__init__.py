"""The sandbox in which agents and checks run.

A `SandboxSpec` says whose it is. `presets.py` makes the `Listing` of what its mode shows, and `bubblewrap.py` turns
that into a command, by way of a `View`. `strict/` also keeps the keys and the network outside, and `egress/` is then
the only way out. `environment.py` says which variables get in, and `services/` runs a project's database beside
the agent or the checks.
"""
