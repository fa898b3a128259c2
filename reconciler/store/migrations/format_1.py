"""Reads format 1, which release 0.1 wrote, as format 2.

In format 1 a task held its attempt and its change, and had no terms. It is split here, and gets the terms that
reconciler.yaml has at the time.
"""

from typing import Any

import msgspec

from reconciler.config.settings import Settings, TeamSettings
from reconciler.config.terms import present_terms
from reconciler.config.values import replace
from reconciler.merge.model.change import ChangeState, branch_of
from reconciler.merge.model.queue import queue_id
from reconciler.people.model.input_request import RequestKind, RequestState, approval_fingerprint
from reconciler.store.migrations import format_2
from reconciler.store.migrations.format_2 import Stored, picked
from reconciler.tasks.model.attempt import AttemptState
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import view_of

_TIMES = ("created_at", "since", "born", "entered")
_IN_ATTEMPT = set(AttemptState) - {AttemptState.ENDED}
_MOVING_THE_TARGET = ("landing", "probing", "reverting")
_OF_A_CHANGE = (
    *("checking", "in_line", "integrating", "verifying", "reviewing", "awaiting_approval", "blocked"),
    *(*_MOVING_THE_TARGET, "publishing", "proposing", "awaiting_merge"),
)
_CALLS = {"channel": "sending", "listener": "polling"}


def upgrade_entry(entry: Stored, settings: Settings) -> Stored:
    archived = [("input_request" if kind == "ask" else kind, name) for kind, name in entry.get("retired", ())]
    records: list[Stored] = []
    for old in entry.get("records", ()):
        kind, name, new = old["kind"], old["id"], upgrade_record(old, settings)
        records += new
        # The parts that an earlier line split off are gone, unless this one has them too.
        if kind == "task":
            attempts = len(old.get("attempts", ()))
            parts = [("change", name), *(("attempt", f"{name}@{number}") for number in (attempts - 1, attempts))]
        else:
            parts = [(_CALLS[kind], name)] if kind in _CALLS else []
        live = set[Any]() if (kind, name) in archived else {(record["kind"], record["id"]) for record in new}
        archived += [part for part in parts if part not in live]
    return entry | {"records": records, "retired": archived}


def upgrade_record(old: Stored, settings: Settings) -> list[Stored]:
    """The record itself comes first, and then the live records that are split off it."""
    match old["kind"]:
        case "task":
            return _task(old, settings)
        case "run":
            return [old | {"terms": _terms(settings)}]
        case "ask":
            return [_input_request(old)]
        case "pickup":
            return [old | _outcome(old) | ({"state": "ledgered"} if old["state"] == "collected" else {})]
        case kind if kind in _CALLS and "call" in old:
            return [old, picked(old, *_TIMES) | {"kind": _CALLS[kind], "id": old["id"], "job": old["call"]}]
        case _:
            return [old]


def _terms(settings: Settings) -> Stored:
    """The present settings, with the defaults under which the work was dispatched."""
    terms = present_terms(replace(settings, teams={name: _team(settings, name) for name in settings.teams}))
    tiered = replace(terms.tiered, min_evidence="unchecked")
    return msgspec.to_builtins(replace(terms, tiered=tiered))


def _team(settings: Settings, name: str) -> TeamSettings:
    team = settings.teams.get(name) or TeamSettings(agent="command", slots=1, sandbox="auto")
    return replace(team, sandbox="auto") if team.sandbox_is_default else team


def _outcome(old: Stored) -> Stored:
    if "outcome" not in old:
        return {}
    return {"outcome": {"state": old["outcome"], "reason": old.get("verdict", ""), "at": old.get("closed_at", 0)}}


def _input_request(old: Stored) -> Stored:
    asks_for = RequestKind.APPROVAL if old.get("approval", True) else RequestKind.ESCALATION
    request = old | {"kind": "input_request", "asks_for": asks_for, "text": old.get("text", "")}
    if "answer" in old:
        verb, _, by = old["answer"].removesuffix(".").partition(" by ")
        request |= {"state": RequestState.ANSWERED, "answer": {"by": by, "approved": verb == "Approved"}}
    return request


def _task(old: Stored, settings: Settings) -> list[Stored]:
    state, stop, scoped = old["state"], old.get("stop", {}), "scope" in old["work"]
    attempts = [_attempt(old, attempt, settings) for attempt in old.get("attempts", ())]
    change = _change(old, settings) if scoped else None
    task = old | _outcome(old) | ({"terms": _terms(settings)} if scoped else {})
    if change and "published" in change:
        pushed = {"branch": change["saved"]["branch"], "pushed": change["published"]}
        state_there = "merged" if state == "done" else "open" if old["patch"].get("proposed") else None
        task["pull_request"] = pushed | {"state": state_there}
    if by := old.get("cancelled_by"):
        task["cancellation"] = {"by": by, "after_failure": by == "the blast radius"}
    # Format 1 sent a cancelled job down the same ladder as an attempt.
    speaking = picked(old, "state", "reason", *_TIMES)
    speaking |= {"state": "aborting", "aborted_job": stop["job"]} if "job" in stop else {}
    parts: list[Stored] = []
    if state in _IN_ATTEMPT and "ended_at" not in attempts[-1]:
        attempt = attempts.pop() | speaking | ({"stop": stop | {"recovery": stop["cure"]}} if stop else {})
        task["state"], parts = TaskState.ATTEMPTING, [attempt, *([change | {"state": "draft"}] if change else [])]
    elif change and (state in _IN_ATTEMPT or state in _OF_A_CHANGE):
        task["state"], parts = TaskState.MERGING, [change | speaking]
        if state in _MOVING_THE_TARGET:  # There was no stack, and this change had the turn.
            parts.append({"kind": "merge_queue", "id": change["queue"], "stack": [change["id"]]})
    else:
        task["change"] = change if "patch" in old else None
        task["state"] = TaskState.LEDGERED if state == "collected" else state
    task["attempts"] = attempts
    return [task, *parts, *([_dismissal(task)] if old.get("dismissed") else [])]


def _dismissal(task: Stored) -> Stored:
    fingerprint = approval_fingerprint(view_of(msgspec.convert(format_2.upgrade_record(task), Task)))
    request = {"id": fingerprint, "subject": task["id"], "asked_at": task["since"], "approval": False}
    return _input_request(request | picked(task, *_TIMES) | {"answer": "Rejected by a person."})


def _attempt(task: Stored, old: Stored, settings: Settings) -> Stored:
    return old | {
        "kind": "attempt",
        "id": f"{task['id']}@{old['number']}",
        "state": AttemptState.ENDED,
        "task": task["id"],
        "settings": msgspec.to_builtins(_team(settings, old["team"])),
        "needs_clone": "scope" in task["work"],
    }


def _change(task: Stored, settings: Settings) -> Stored:
    patch: Stored = task.get("patch", {})
    work, tree, commit = task["work"], patch.get("tree"), patch.get("commit")
    change = picked(patch, "base", "conflicts", "reviews", "rejections", "published", "in_doubt", "earlier")
    change |= {
        "kind": "change",
        "id": task["id"],
        "state": ChangeState.CLOSED,
        "queue": queue_id(present_terms(settings).target),
        "requires": {"verify": bool(work.get("verify", settings.repository.verify)), "review": "review" in work},
        "has_clone": "workdir" in patch,
        "snapshot_tree": tree,
        "target_sha": patch.get("tip"),
        "merge_sha": patch.get("candidate"),
        "blocker": patch.get("obstacle"),
        "revert_sha": patch.get("revert"),
    }
    if "work" in patch:
        # Once a change had landed, format 1 named the target in place of the task's own branch.
        own = patch["branch"] if patch.get("branch", "").startswith("reconcile/") else branch_of(task["id"])
        change["saved"] = {"branch": own, "commit": patch["work"]}
    if commit:
        change["delivered"] = {"branch": patch.get("branch", settings.repository.branch), "commit": commit}
    return change | _evidence(patch)


def _evidence(patch: Stored) -> Stored:
    """Format 1 did not note the candidate's tree. Its commit stands in, so a new merge is verified again."""
    tree, words = patch.get("candidate") or patch.get("tree", ""), patch.get("checks", ())
    passed = {"tree": tree, "exit_code": 0}
    checks: list[Stored] = [
        passed | {"stage": "verify", "command": word.removeprefix("verify ").strip("`")}
        for word in words
        if word.startswith("verify ") and patch.get("verified") == patch.get("candidate")
    ]
    probe = passed | {"stage": "health_probe", "command": "health_probe"}
    checks += [probe] if "health probe" in words else []
    if unhealthy := patch.get("unhealthy"):
        checks.append(probe | {"exit_code": None, "failure": unhealthy.removeprefix("the health probe ")})
    evidence: Stored = {"checks": checks}
    if "diffstat" in patch or "violations" in patch:
        evidence["comparison"] = {"tree": tree, "diffstat": patch.get("diffstat", {})} | picked(patch, "violations")
        evidence["clearance"] = {"asks": patch.get("asks", False), "rule": patch.get("rule", "")}
    if "reviewed" in patch:
        reviewers = (word.removeprefix("review by ") for word in words if word.startswith("review by "))
        evidence["review"] = {"tree": patch["reviewed"], "by": next(reviewers, "a reviewer")}
    if "approved" in patch:
        evidence["approval"] = {"tree": patch["approved"], "by": patch["approver"]}
    return evidence
