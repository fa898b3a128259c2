"""Reads format 2, which release 0.2 wrote, as format 3.

In format 2 a reason was a sentence. Its cause is recovered from its wording here, in such a way that it reads exactly
as it did. A record had a state of its own in which it waited for an unwanted job to end. A change went through its
landing and the opening of its pull request by itself, so the records for those are split off it here.
"""

import re
from collections.abc import Iterator
from typing import Any

from reconciler.core.reason import Cause

Stored = dict[str, Any]

_LEAD = r"(?P<lead>(?:attempt \d+ failed, |(?:gate|step|its task) \S+(?: \(and \d+ more\))?: |failed: |escalated: )*)"
_DECIDED = re.compile(
    _LEAD + r"(?P<cause>rejected|cancelled) by (?P<by>[^:;]+)(?:: (?P<note>.+)|; (?P<remark>.+))?", re.S
)
_NAMED = re.compile(_LEAD + r"(?P<cause>[a-z_]+?)(?:_(?P<silent_s>[1-9]\d*)s)?: (?P<detail>.+)", re.S)
_NAMED_CAUSES = frozenset(list(Cause)[: list(Cause).index(Cause.CANCELLED)]) - {Cause.FINDINGS}
_LANDING = ("probing_first", "landing", "probing", "reverting")
_OPENING = ("proposing", "opening")
_CHANGE_STATES = {
    "merged": "stacked",
    **dict.fromkeys(("riding", *_LANDING), "landing"),
    **dict.fromkeys(_OPENING, "publishing"),
}
_TIMES = ("created_at", "since", "born", "entered")
_TEAM_DEFAULTS = {"agent": "command", "slots": 1, "sandbox": "auto"}
_OF_A_QUEUE_ENTRY = ("place", "lined_up_at", "onto", "clashes_with", "batch", "cover", "setbacks")
_OF_A_ROUND = (
    *("opened_at", "failures", "questions_asked", "relayed", "not_before", "feedback"),
    *("report", "proof", "message", "closing_question", "question", "handover"),
)
_WHILE_A_JOB_ENDS = {
    ("attempt", "aborting"): "starting",
    ("change", "aborting"): "in_line",
    ("change", "recalling"): "in_line",
    ("gate", "aborting"): "dropped",
    ("tip", "aborting"): "checking",
}
"""Each gives way to a state whose controller comes to the same end: the task is still cancelled, the check unwanted."""


def upgrade_entry(entry: Stored) -> Stored:
    moves, olds = entry.get("actions", ()), entry.get("records", ())
    records = [*map(upgrade_record, olds), *(part for old in olds for part in _split_off(old))]
    retired = [(kind, name) for kind, name in entry.get("retired", ())]
    # The parts that an earlier line split off are gone, unless this one has them too.
    changes = [*(name for kind, name in retired if kind == "change"), *(o["id"] for o in olds if o["kind"] == "change")]
    parts = {("landing", name) for name in changes}
    parts |= {("pull_request", move["subject"]) for move in moves if move["from"] == "proposing"}
    retired += sorted(parts - {(record["kind"], record["id"]) for record in records})
    actions = [move | {"reason": reason_from(move["reason"])} for move in moves]
    return entry | {"actions": actions, "records": records, "retired": retired}


def picked(old: Stored, *names: str) -> Stored:
    return {name: old[name] for name in names if name in old}


def _state_of(old: Stored) -> str:
    """The record's state, or the one that takes its place if it only waited for a job to end."""
    if instead := _WHILE_A_JOB_ENDS.get((old["kind"], old.get("state", ""))):
        return "probing" if old.get("delivered") else instead
    return old.get("state", "open")


def _split_off(old: Stored) -> Iterator[Stored]:
    """The records that now own a job which this record did. Each gets the key that the job has."""
    kind, state = old["kind"], _state_of(old)
    queue = old.get("queue", "") if kind == "change" else ""
    if (kind, old.get("state")) in _WHILE_A_JOB_ENDS:
        key, owner = old["job" if kind == "gate" else "aborted_job"], old["task" if kind == "attempt" else "id"]
        yield picked(old, *_TIMES) | {"kind": "abandoned_job", "id": key, "owner": owner, "queue": queue}
    if kind == "change" and state in (*_LANDING, *_OPENING):
        part = picked(old, "id", "restarts", *_TIMES) | {"state": state, "why": reason_from(old.get("reason", ""))}
        yield part | ({"kind": "landing", "queue": queue} if state in _LANDING else {"kind": "pull_request"})


def upgrade_record(old: Stored) -> Stored:
    new = {name: value for name, value in old.items() if name != "reason"}
    new |= {"state": _state_of(old), "why": reason_from(old.get("reason", ""))}
    if old["kind"] == "open_failure":
        new["failure"] = reason_from(old["why"])
    if isinstance(old.get("outcome"), dict):
        new["outcome"] = old["outcome"] | {"reason": reason_from(old["outcome"]["reason"])}
    if old["kind"] == "attempt":
        new |= _attempt(old)
    if old["kind"] == "task":
        new |= _task(old)
    if old.get("terms"):
        new["terms"] = _terms(old)
    if old["kind"] == "step":
        work = old["rule"]["work"]
        new["rule"] = old["rule"] | {"work": work | {"replace_verify": _replaces_verify(work)}}
    if old["kind"] == "change":
        new |= _change(old)
    if old["kind"] == "workspace":
        rests = old.get("resting", {}).items()
        new["resting"] = {team: rest | {"reason": reason_from(rest["reason"])} for team, rest in rests}
    return new


def reason_from(sentence: str) -> Stored:
    """The stored form of the reason that reads as this sentence."""
    # A run that failed at several steps was a failure, even if the first of them was rejected.
    is_one_of_many = sentence.startswith(("gate ", "step ")) and re.search(r" \(and \d+ more\)$", sentence)
    if (found := _DECIDED.fullmatch(sentence)) and not is_one_of_many:
        facts = {"detail": found["note"] or "", "remarks": [found["remark"]] if found["remark"] else []}
        return {"lead": found["lead"], "cause": found["cause"], "by": found["by"]} | facts
    if (found := _NAMED.fullmatch(sentence)) and found["cause"] in _NAMED_CAUSES:
        return found.groupdict() | {"silent_s": int(found["silent_s"] or 0)}
    return {"detail": sentence}


def _failure(old: Stored) -> Stored:
    """The cause of a stall held the length of the silence, and a cancel's detail more than the name."""
    if old["cause"] == Cause.CANCELLED:
        return old | {"detail": old.get("detail", "").removeprefix("by ")}
    if stalled := re.fullmatch(r"(heartbeat_stale)_(\d+)s", old["cause"]):
        return old | {"cause": stalled[1], "silent_s": int(stalled[2])}
    return old if old["cause"] in set(Cause) else old | {"cause": Cause.UNKNOWN}


def _attempt(old: Stored) -> Stored:
    failure = {"failure": _failure(old["failure"])} if old.get("failure") else {}
    return (
        {"settings": _TEAM_DEFAULTS | old["settings"]}
        | failure
        | ({"stop": old["stop"] | {"failure": _failure(old["stop"]["failure"])}} if old.get("stop") else {})
    )


def _change(old: Stored) -> Stored:
    state, suspicion = _state_of(old), old.get("suspicion")
    entry = picked(old, *_OF_A_QUEUE_ENTRY) | {"run_begun": state in ("verifying", "stacked", "suspect")}
    return {
        "state": _CHANGE_STATES.get(state, state),
        "entry": entry,
        "is_pushed": state in _OPENING,
        "suspicion": suspicion and suspicion | {"failure": _failure(suspicion["failure"])},
    }


def _replaces_verify(spec: Stored) -> bool:
    """A task's own `verify` took the place of the repository's, unless an agent had planned the task."""
    return "verify" in spec and "ceiling" not in spec.get("scope", {})


def _terms(old: Stored) -> Stored:
    terms = old["terms"] | {"tiered": {"min_evidence": "unchecked"} | old["terms"]["tiered"]}
    # It goes into the terms and not into the task, so that a retry brings the repository's checks back.
    return terms | {"verify": []} if _replaces_verify(old.get("work", {})) else terms


def _task(old: Stored) -> Stored:
    return {
        "role": "reviewer" if old.get("parent") else "revert" if old.get("reverts") else "author",
        "round": picked(old, *_OF_A_ROUND),
        "attempts": list(map(upgrade_record, old.get("attempts", ()))),
        "change": old.get("change") and upgrade_record(old["change"]),
    }
