"""The report of the night, as text: what needs you, what landed, what failed and why.

The dashboard's front page has the same three parts, from the same `Need`s and `Recap`.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from reconciler.config.findings import errors_in
from reconciler.config.guards.text import count, duration, listed_line
from reconciler.core.workspace import Problem
from reconciler.core.world import World
from reconciler.people.controllers.attention import Need, needs_you
from reconciler.people.controllers.held_tickets import held_tickets
from reconciler.people.controllers.promises import open_promises, promise_line
from reconciler.people.model.messaging import Recap, RecapItem, RecapSection
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.model.usage import NOTHING, Day, Usage

NIGHT_S = 24 * 3600
"""How far back a report looks, unless it is told."""
_DAYS_MAX = 31
_LINE_MAX = 600
_BETWEEN_ITEMS = re.compile(r"(?<!\):)(?=\n- |\n\n)")  # A heading stays with its first item.

Item = Sequence[str]
"""A headline, and the lines that go under it."""


def days_since(world: World, since: float) -> list[Day]:
    """Each budget day from `since` to now."""
    last = local_time(world, world.now).date()
    span = min(_DAYS_MAX, (last - local_time(world, since).date()).days + 1)
    dates = [(last - timedelta(days=back)).isoformat() for back in reversed(range(span))]
    return [world.find(Day, date) or Day(id=date) for date in dates]


def usage_by_team(days: Iterable[Day]) -> dict[str, Usage]:
    totals: dict[str, Usage] = {}
    for day in days:
        totals |= {team: totals.get(team, NOTHING).plus(usage) for team, usage in day.by_team.items()}
    return dict(sorted(totals.items()))


def digest_text(world: World, since: float, recap: Recap, room: int | None = None) -> str:
    """With `room`, each part has about that many characters, and counts what it leaves out."""
    needs = needs_you(world)
    has_failures, recap = bool(recap.failed.total), recap.besides({need.id for need in needs})
    held = [[str(ticket)] for ticket in held_tickets(world)]
    problems = [[f"{p.what} cannot go on: {p.reason}"] for p in world.records.of(Problem)]
    problems += [[str(error)] for file in world.spec.files for error in errors_in(file.findings)[:3]]
    promises = [[promise_line(world, promise, _LINE_MAX)] for promise in open_promises(world)]
    others = f"{count(recap.others_done, 'task')} done with nothing to land." if recap.others_done else ""
    parts = [
        f"Digest since {local_time(world, since):%Y-%m-%d %H:%M %Z}",
        part("Needs you", [*(need_item(world, need) for need in needs), *problems], room)
        or ("" if held else "Nothing needs you."),
        part("Tickets held back", held, room),
        _ended("Landed", recap.landed, map(_landed, recap.landed.items), room) or "Nothing landed.",
        f"Every landed change passed: {', '.join(recap.passed_by_all)}" if recap.passed_by_all else "",
        others,
        _ended("Failed", recap.failed, map(_failed, recap.failed.items), room)
        or ('What failed is under "Needs you".' if has_failures else "Nothing failed."),
        _ended("Rejected", recap.rejected, map(_with_reason, recap.rejected.items), room),
        _ended("Cancelled", recap.cancelled, map(_with_reason, recap.cancelled.items), room),
        _ended("Reverts", recap.reverts, map(_with_reason, recap.reverts.items), room),
        part("Open promises", promises, room),
        _spending(world, since),
    ]
    return "\n\n".join(filter(None, parts))


def part(title: str, items: Sequence[Item], room: int | None, total: int | None = None) -> str:
    total, shown = total or len(items), list[str]()
    for item in items:
        text = "- " + "\n  ".join(listed_line(line, _LINE_MAX) for line in item if line)
        if room is not None and (room := room - len(text)) < 0 and shown:
            break
        shown.append(text)
    more = [f"- and {total - len(shown):,} more"] if total > len(shown) else []
    return "\n".join([f"{title} ({total:,}):", *shown, *more]) if items else ""


def _ended(title: str, section: RecapSection, items: Iterable[Item], room: int | None) -> str:
    return part(title, list(items), room, section.total)


def _name(item: Need | RecapItem) -> str:
    name = f"{item.title} ({item.id})" if item.title else item.id
    return f"[{item.repository}] {name}" if item.repository else name


def need_item(world: World, need: Need) -> Item:
    headline = f"{need.kind.capitalize()}, {duration(max(0, world.now - need.since))} ago: {_name(need)}"
    headline += f"; {need.usage.dollars}" if need.usage.dollars else ""
    return [headline, need.headline, *need.evidence, need.action]


def _landed(item: RecapItem) -> Item:
    change = item.change
    facts = (item.commit or "")[:10], change and change.files_text, item.usage.dollars
    trust = (
        [f"Evidence: {change.text}", *(f"Finding: {each}" for each in change.findings)]
        if change
        else [item.reason.brief]
    )
    reverted = item.reverted and f"{item.id} was reverted by {item.reverted.by} in {item.reverted.commit[:10]}"
    return [_name(item), *trust, item.summary, "; ".join(filter(None, facts)), item.own_checks, reverted or ""]


def _with_reason(item: RecapItem) -> Item:
    return [_name(item), item.reason.brief]


def _failed(item: RecapItem) -> Item:
    cost = f"; {item.usage.dollars}" if item.usage.dollars else ""
    return [
        f"[{item.repository}] {item.title}" if item.repository else item.title,
        f"{item.id}: {item.state}, {item.reason.brief}{cost}",
    ]


def _spending(world: World, since: float) -> str:
    days = days_since(world, since)[-7:]
    spent = (f"{day.usage.tokens:,} on {day.id}{_aside(day.usage)}" for day in days)
    teams = ((team, usage) for team, usage in usage_by_team(days).items() if usage.tokens or usage.cost_usd)
    total = f"Tokens: {', '.join(spent)}; the daily limit is {world.settings.limits.daily_tokens:,}"
    return "\n".join([total, *(f"- team {team}: {usage.tokens:,}{_aside(usage)}" for team, usage in teams)])


def _aside(usage: Usage) -> str:
    facts = "; ".join(filter(None, (usage.dollars, f"{usage.estimated:,} estimated" if usage.estimated else "")))
    return f" ({facts})" if facts else ""


def pages(text: str, limit: int) -> list[str]:
    """Split between items, so that each piece fits a message."""
    pieces = [""]
    for block in _BETWEEN_ITEMS.split(text):
        if len(pieces[-1]) + len(block) <= limit:
            pieces[-1] += block
        else:
            pieces.append(block.lstrip("\n"))
    return pieces
