"""Reads format 2, which release 0.2 wrote, as format 3.

In format 2 a reason was a sentence. Its cause is recovered from its wording here, in such a way that it reads exactly
as it did. A record also had a state of its own in which it waited for an unwanted job to end.
"""

import re
from typing import Any

from reconciler.model.reason import Cause

Stored = dict[str, Any]

_LEAD = r"(?P<lead>(?:attempt \d+ failed, |(?:gate|step|its task) \S+(?: \(and \d+ more\))?: |failed: |escalated: )*)"
_DECIDED = re.compile(
    _LEAD + r"(?P<cause>rejected|cancelled) by (?P<by>[^:;]+)(?:: (?P<note>.+)|; (?P<remark>.+))?", re.S
)
_NAMED = re.compile(_LEAD + r"(?P<cause>[a-z_]+?)(?:_(?P<silent_s>[1-9]\d*)s)?: (?P<detail>.+)", re.S)
_NAMED_CAUSES = frozenset(list(Cause)[: list(Cause).index(Cause.CANCELLED)])
_RENAMED_STATES = {"merged": "untested", "riding": "batched"}
_WHILE_A_JOB_ENDS = {
    ("attempt", "aborting"): "starting",
    ("change", "aborting"): "in_line",
    ("change", "recalling"): "in_line",
    ("gate", "aborting"): "dropped",
    ("tip", "aborting"): "checking",
}
"""Each gives way to a state whose controller comes to the same end: the task is still cancelled, the check unwanted."""


def upgrade_entry(entry: Stored) -> Stored:
    moves = [move | {"reason": reason_from(move["reason"])} for move in entry.get("actions", ())]
    records = entry.get("records", ())
    abandoned = [_abandoned_job(old) for old in records if (old["kind"], old.get("state")) in _WHILE_A_JOB_ENDS]
    return entry | {"actions": moves, "records": [*map(upgrade_record, records), *abandoned]}


def _abandoned_job(old: Stored) -> Stored:
    key = old["job" if old["kind"] == "gate" else "aborted_job"]
    times = {name: old[name] for name in ("created_at", "since", "born", "entered") if name in old}
    queue = old.get("queue", "") if old["kind"] == "change" else ""
    return {
        "kind": "abandoned_job",
        "id": key,
        "state": "open",
        "owner": old.get("task" if old["kind"] == "attempt" else "id"),
        "queue": queue,
    } | times


def upgrade_record(old: Stored) -> Stored:
    new = {name: value for name, value in old.items() if name != "reason"} | {"why": reason_from(old.get("reason", ""))}
    if state := _WHILE_A_JOB_ENDS.get((old["kind"], old.get("state", ""))):
        new["state"] = "probing" if old.get("delivered") else state
    if old["kind"] == "change" and old.get("state") in _RENAMED_STATES:
        new["state"] = _RENAMED_STATES[old["state"]]
    if old["kind"] == "open_failure":
        new["failure"] = reason_from(old["why"])
    if isinstance(old.get("outcome"), dict):
        new["outcome"] = old["outcome"] | {"reason": reason_from(old["outcome"]["reason"])}
    if old["kind"] == "attempt":
        new |= _attempt(old)
    if old["kind"] == "task":
        new |= _task(old)
    if old["kind"] == "change" and old.get("suspicion"):
        new["suspicion"] = old["suspicion"] | {"failure": _failure(old["suspicion"]["failure"])}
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
    return failure | ({"stop": old["stop"] | {"failure": _failure(old["stop"]["failure"])}} if old.get("stop") else {})


def _task(old: Stored) -> Stored:
    change = old.get("change") and upgrade_record(old["change"])
    role = "reviewer" if old.get("parent") else "author"
    return {"attempts": list(map(upgrade_record, old.get("attempts", ()))), "change": change, "role": role}
