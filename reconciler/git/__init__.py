"""Git, as an adapter: it takes commits and paths, and knows nothing of tasks.

`command.py` runs git so that nothing planted in a repository takes effect, and `repository.py` is the operator's
repository, whose objects `object_reader.py` looks up. `fresh_clone.py` makes a checkout. `clone.py` is a checkout that
somebody works in, and takes its snapshot. `spares.py` passes installed folders and caches on. `fast_forward.py` moves a
branch under a person's checkout.
"""
