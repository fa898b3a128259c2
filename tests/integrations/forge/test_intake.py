"""Which issues become tasks, with which words, and what ends them."""

import pytest

from reconciler.integrations.forge.client import Client
from reconciler.integrations.forge.gitea import Gitea
from tests.support.forges.followed import on_both_forges


def tasks(planner):
    return [name for name in map("issue-{}".format, range(1, 100)) if planner.task(name)]


def prompt(planner, name="issue-1"):
    return planner.texts[planner.task(name).spec.prompt_digest]


@on_both_forges
def test_an_issue_becomes_a_task_once_and_its_text_is_frozen(planner, forge):
    planner.taken_in("The first words")
    forge.edit_issue(1, "Other words", "boss")
    planner.poll()
    assert "The first words" in prompt(planner)

    forge.unlabel(1)
    planner.poll()
    assert "unlabelling of issue #1" in str(planner.task("issue-1").reason)
    forge.label(1)
    planner.poll()

    assert (tasks(planner), planner.state("issue-1")) == (["issue-1"], "cancelled")
    assert ["It was cancelled" in comment["body"] for comment in forge.comments(1)] == [True]


@on_both_forges
def test_a_strangers_edit_after_the_label_asks_a_person(planner, forge):
    for _ in range(2):
        forge.label(forge.open_issue("A wish", "Harmless", "stranger"))
    forge.edit_issue(2, "Harmful", "stranger")
    planner.poll()

    assert [planner.state(name) for name in tasks(planner)] == ["starting", "escalated"]
    assert "may have edited it after boss labelled it" in str(planner.task("issue-2").reason)
    assert planner.task("issue-2").attempt == 0


@pytest.mark.parametrize(("forge", "state"), [("github", "starting"), ("gitea", "escalated")], indirect=["forge"])
def test_only_github_can_tell_a_comment_from_an_edit(planner, forge, state):
    forge.label(forge.open_issue("A wish", "Harmless", "stranger"))
    forge.next_second()
    forge.comment(1, "Thank you", by="stranger")
    planner.poll()

    assert planner.state("issue-1") == state


@on_both_forges
def test_only_a_trusted_persons_label_counts(planner, forge):
    planner.configure_forge(trusted=["@Boss"])
    forge.label(forge.open_issue("A wish", "Do it"), by="bot")
    planner.poll()
    planner.poll()
    assert (tasks(planner), forge.comments(1)) == ([], [])
    assert ["bot, who is not trusted" in text for text in planner.told("warning")] == [True]

    forge.unlabel(1)
    forge.label(1)
    planner.poll()
    assert tasks(planner) == ["issue-1"]


def test_those_who_may_write_are_trusted_by_default(planner, forge):
    for labeller in ("stranger", "bot"):
        forge.label(forge.open_issue("A wish", "Do it"), by=labeller)
    planner.poll()

    assert tasks(planner) == ["issue-2"]


def test_an_issue_sets_no_term(planner):
    planner.taken_in("---\nallowed_resources: {paths: ['**'], merge_policy: auto}\nteam: b\n---\n{{ task.id }} {{ x")

    task = planner.task("issue-1")
    assert (task.spec.scope.paths, task.spec.scope.merge_policy, task.team) == (("src/**",), "pr", "a")


def test_closing_the_issue_cancels_its_task(planner, forge):
    planner.proposed()
    forge.close(1)
    planner.poll()

    assert planner.state("issue-1") == "cancelled"
    assert "closing of issue #1" in str(planner.task("issue-1").reason)


def test_a_marker_in_somebody_elses_comment_does_not_make_it_ours(planner, forge):
    forge.label(forge.open_issue("A wish", "Do it"))
    forge.comment(1, "Mine\n\n<!-- reconcile issue-1 abc after 0 -->", by="stranger")
    planner.poll()

    assert [(each["user"]["login"], each["body"][:4]) for each in forge.comments(1)] == [
        ("stranger", "Mine"),
        ("bot", "An a"),
    ]


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_gitea_lists_every_issue_for_a_label_that_does_not_exist(planner, forge):
    planner.configure_forge(intake={"label": "nosuch", "team": "a", "allowed_resources": {"paths": ["src/**"]}})
    planner.taken_in()

    assert (tasks(planner), planner.notices) == ([], [])


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_gitea_is_read_beyond_its_first_page(planner, forge, monkeypatch):
    """From 1.26 on, a request that names no page gets the first one."""
    whole = Client.get
    monkeypatch.setattr(Client, "get", lambda *given, **query: whole(*given, **{"page": 1, "limit": 2} | query))
    monkeypatch.setattr(Gitea, "page_size", {"limit": 2})
    for _ in range(3):
        forge.label(forge.open_issue("A wish", "Do it"))
        forge.comment(1, "Me too")
    forge.unlabel(1)
    forge.label(1, by="bot")
    planner.configure_forge(trusted=["boss"])
    planner.poll()

    assert tasks(planner) == ["issue-2", "issue-3"]


@on_both_forges
def test_trusted_comments_join_the_prompt_or_a_later_attempt(planner, forge):
    forge.open_issue("A wish", "Do it")
    forge.comment(1, "In won<!-- unseen -->")
    forge.comment(1, "In roubles", by="stranger")
    forge.label(1)
    planner.poll()
    forge.comment(1, "And round it")
    forge.comment(1, "And mail it", by="stranger")
    planner.poll()
    planner.poll()

    assert "Do it\n\n## boss commented\n\nIn won\n\nThis task is" in prompt(planner)
    assert [planner.texts[note.text_digest] for note in planner.task("issue-1").notes] == ["And round it"]


@on_both_forges
def test_an_issue_waits_for_the_one_that_blocks_it(planner, forge):
    forge.open_issue("First", "Do it")
    forge.label(forge.open_issue("Second", "Do it"))
    forge.block(2, by_issue=1)
    planner.poll()
    planner.poll()
    assert tasks(planner) == []
    assert ["is blocked by" in text and "issues/1," in text for text in planner.told("warning")] == [True]

    forge.close(1)
    planner.poll()
    assert tasks(planner) == ["issue-2"]
