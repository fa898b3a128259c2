import msgspec
import pytest

from reconciler.core.reason import Action, Cause, Reason
from reconciler.people.model.dealings import Verb
from reconciler.store.migrations.format_2 import reason_from
from tests.support.workspace import step


def test_scripts_get_the_code_and_people_the_facts():
    reason = Reason(cause=Cause.ERROR_CRASH, detail="exit 3", attempts=2).about("step a: ")
    reason = reason.noting("its work is on a branch").offering(Action(Verb.RETRY, "t", "--budget N", "raises it"))

    assert reason.brief == "step a: exit 3 (after 2 attempts); its work is on a branch"
    assert reason.plain == f"{reason.brief}. `reconcile retry t --budget N` raises it"
    assert str(reason) == reason.plain.replace("exit 3", "error_crash: exit 3")


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        ("rejected by kim", Cause.REJECTED),
        ("rejected by kim; its work is on the branch reconcile/t", Cause.REJECTED),
        ("failed: rejected by kim: wrong (and 2 more)", Cause.REJECTED),
        ("gate ok: rejected by kim: no", Cause.REJECTED),
        ("gate ok: rejected by kim: no (and 1 more)", None),
        ("attempt 1 failed, heartbeat_stale_612s: no output", Cause.HEARTBEAT_STALE),
        ("error_crash: exit 3 (after 2 attempts)", Cause.ERROR_CRASH),
        ("cancelled by the blast radius", Cause.CANCELLED),
        ("scope violation: a is outside allowed_resources.paths", None),
        ("note: an agent's own summary", None),
        ("", None),
    ],
)
def test_a_sentence_of_format_2_reads_as_it_did(sentence, cause):
    reason = msgspec.convert(reason_from(sentence), Reason)

    assert (str(reason), reason.cause) == (sentence, cause)


@pytest.mark.parametrize("note", ["too many files", "a.py is wrong (and 2 more)"])
def test_the_words_of_a_note_do_not_decide_whether_it_is_a_rejection(ws, note):
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")

    ws.cli("reject", "p-1.ok", "--note", note)

    digest = ws.json("digest")
    assert (ws.notices("failure"), digest["needs_you"], [item["id"] for item in digest["rejected"]]) == (
        [],
        [],
        ["p-1"],
    )
