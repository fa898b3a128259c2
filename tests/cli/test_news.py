"""What `watch` and `--wait` print as it happens."""

from reconciler.cli.actions import is_news
from reconciler.core.mutation import Move


def test_joining_the_line_is_news_only_after_a_lost_turn():
    assert is_news(Move("task", "t", "landing", "in_line", "main has moved"))
    assert not is_news(Move("task", "t", "checking", "in_line", "waits for its turn"))
