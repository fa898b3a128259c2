"""Findings about a diff: what a careful reviewer would point out, although the checks pass.

`reading.py` asks git for the change and makes a `Diff` of it, within stated limits. That is a plain value (`diff.py`),
and nothing after it does any I/O. `rules.py` has the one table of rules, and turns what they find into `Finding`s.

A row names the function that does the looking. Those are in `leftovers.py`, `suppressions.py`, `settings.py`,
`snapshots.py`, `missing_work.py` and `locks.py`. `source.py` tells code from comments and strings for them, so that a
test which merely quotes `# noqa` is not taken for a suppression.

A rule that cries wolf is worse than none, since people learn to approve without reading. So each rule stays silent
where honest work often looks the same, and `tests/benchmarks/findings.py` measures how often it speaks on real commits.

Agents write all that is read here. Every pattern is therefore anchored, bounded or possessive, and sees a line only up
to a fixed length.
"""
