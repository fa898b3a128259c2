"""The rules about a diff see a real task's change, and how its earlier attempts failed."""

from tests.support.project import Project


def test_a_check_that_is_silenced_after_it_failed_is_shown(ws):
    project = Project(ws)
    linter = ["sh", "-c", "grep -q noqa src/a.py || { echo 'src/a.py:1:1: F401 unused import'; exit 1; }"]
    script = "echo 'import os' > src/a.py; [ $RECONCILE_ATTEMPT = 1 ] || echo 'import os  # noqa' > src/a.py"

    task = project.run(script, "tiered", verify=[linter], max_attempts=2)

    assert task["state"] == "awaiting_approval"
    assert "src/a.py:1: silences a check that had failed: # noqa" in task["reason"]
