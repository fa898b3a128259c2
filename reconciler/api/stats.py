"""What each team is worth: its outcomes and its dollars, for `stats` and its page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reconciler.api.history import moment_of
from reconciler.api.views import Json, Views
from reconciler.config.terms import Target
from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.store.tallies import tallies_since
from reconciler.tasks.controllers.dependencies import landings_since
from reconciler.tasks.model.tally import Share, Tally


def stats(views: Views, since: str = "") -> Json:
    """`since` is as `history` takes it. Causes and findings come with the commonest first, and count tasks."""
    start, problems = moment_of(views.world, since) if since else 0, list[str]()
    tallies = list(_with_reverts_in_git(views.world, tallies_since(views.context.store, start, problems.append)))
    shares: dict[tuple[str, str], list[tuple[Share, bool]]] = defaultdict(list)
    for tally in tallies:
        for share in tally.shares:
            if share.tried or share.usd or share.has_unknown_cost or tally.is_helper:
                shares[share.team, share.model or ""].append((share, tally.is_helper))
    return {
        "since": views.time(max(0, start)),
        "teams": [_row(shares[worker]) for worker in sorted(shares)],
        "causes": _commonest("cause", (tally.causes for tally in tallies)),
        "findings": _commonest("rule", (tally.findings for tally in tallies)),
        "problems": problems,
    }


def _with_reverts_in_git(world: World, tallies: Sequence[Tally]) -> Iterator[Tally]:
    """The ledger knows nothing of a person's `git revert`. Each target's history is read once."""
    earliest: dict[Target, float] = {}
    for tally in tallies:
        if tally.target:
            earliest[tally.target] = min(tally.dispatched_at, earliest.get(tally.target, tally.dispatched_at))
    by_target = {target: landings_since(world, target, since) for target, since in earliest.items()}
    for tally in tallies:
        landings = tally.target and by_target[tally.target]
        if landings and landings.reverted & {tally.commit, landings.commits.get(tally.task)}:
            shares = (replace(share, kept=False, reverted=share.reverted or share.kept) for share in tally.shares)
            yield replace(tally, shares=tuple(shares))
        else:
            yield tally


def _row(parts: Sequence[tuple[Share, bool]]) -> Json:
    """Each share comes with whether it is in a helper's task."""
    shares, helping = [share for share, _ in parts], [share for share, is_helper in parts if is_helper]
    usd, helping_usd = sum(share.usd for share in shares), sum(share.usd for share in helping)
    kept = sum(share.kept for share in shares)
    return {
        "team": shares[0].team,
        "model": shares[0].model,
        "tasks": sum(share.tried for share in shares),
        "landed": sum(share.kept or share.reverted for share in shares),
        "first_try": sum(share.first_try for share in shares),
        "asked": sum(share.asked for share in shares),
        "rejected": sum(share.rejected for share in shares),
        "reverted": sum(share.reverted for share in shares),
        "failed": sum(share.failed for share in shares),
        "kept": kept,
        "usd": round(usd, 6),
        "usd_per_kept": round((usd - helping_usd) / kept, 6) if kept else None,
        "helped": len(helping),
        "helping_usd": round(helping_usd, 6),
        "cost_complete": not any(share.has_unknown_cost for share in shares),
    }


def _commonest(key: str, names_by_task: Iterable[Sequence[str]]) -> list[Json]:
    counts = Counter(name for names in names_by_task for name in names)
    return [{key: name, "count": counts[name]} for name in sorted(counts, key=lambda name: (-counts[name], name))]
