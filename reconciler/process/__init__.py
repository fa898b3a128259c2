"""Supervised processes that outlive the reconciler.

`launcher.py` asks a small server to fork a `supervisor.py` for each job. The supervisor publishes a claim, so that a
job runs once, and appends how it ended. `claims.py` reads that file, and ends jobs. `linux.py` has every call that only
Linux offers.
"""
