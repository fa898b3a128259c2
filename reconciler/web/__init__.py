"""The dashboard.

`app.py` has the routes, and `access.py` says who may look and who may decide. `pages.py` and `subject_pages.py` gather
a page's values, which `rendering.py` escapes into `templates/`. The values are those of `api/`, which the
commands print too, so a page works nothing out for itself. Only `decisions.py` changes anything.
"""
