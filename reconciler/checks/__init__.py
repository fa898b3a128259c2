"""Checks, and the evidence that they give about a change.

`model/evidence.py` says what is known about a change, and when that calls for a person. All of it belongs to one tree.

`verdicts` asks for a change's verification and says what follows from it. `blame` finds out whether a failure is the
change's own, by a `BaselineCheck` of the target. `review` follows the task in which a second agent judges the change,
and `examiner` the one in which a second agent writes tests for it; `handlers/exam.py` runs those.

A check is told a `CheckSpec`, and knows nothing of tasks. `handlers/verification.py` decides which runs there are,
`checker.py` makes one in a fresh checkout, `commands.py` runs one command in the sandbox, and `setup/` prepares the
checkout. `junit.py` reads each test's result, `comparing.py` holds that against the target's, and `proof.py` looks for
the test that proves the change. `findings/` searches the diff itself. `mending` gives the agent its one try at what was
found, and `model/wording.py` puts the evidence into words for every front end.
"""
