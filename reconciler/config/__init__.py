"""Desired state: the settings, pipelines and task files that people write.

A file's way is: text, a `Document` with the line of every value (`document.py`), a pydantic model (`parsing.py`), the
rules (`*_rules.py`), and a frozen form that records can hold (`compiled.py`, `settings.py`). `validate.py` takes a file
all that way. A tick reads only the frozen forms, and so never loads pydantic.

A setting is written once, in `settings_file.py` or a section beside it. If a task must keep it from its dispatch on,
add a field of the same name to `Terms` (`terms.py`). `guards/` holds the checks on text and paths.
"""
