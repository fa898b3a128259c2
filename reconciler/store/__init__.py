"""The workspace on disk.

The ledger is the truth (`ledger.py`, `entries.py`), and `store.py` reads it into `Records` and commits to it. Each
record's own JSON file follows the ledger (`checkpoints.py`). Finished records move to the archive (`archive.py`), until
`gc.py` prunes them. Every earlier format is read through `migrations/`, and nowhere else.

`layout.py` says where everything is. A handler reaches all of this through its `Context` (`context.py`).
"""
