"""The sandbox in which agents and checks run.

A `SandboxSpec` says whose it is. `bubblewrap.py` builds the ordinary one, which hides our state and covers the
operator's checkout. `strict/` also takes away the home folder, the keys and the network, and `egress/` is then the only
way out. `environment.py` says which variables get in.
"""
