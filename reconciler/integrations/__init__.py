"""Other systems, each in a folder with its own records (`model.py`), controllers and handlers.

An integration may use every feature, and no feature knows of it. It joins in through the tables in `engine/`. Where a
feature needs to hear from one, the feature defines a query or a field, and the integration answers or fills it.
"""
