"""What a person reads has no codes in it, and its commands can be pasted."""

import shlex

from tests.support.project import Project


def test_only_scripts_get_the_code_of_a_plain_failure(ws):
    task = Project(ws).run("exit 1")

    (notice,) = ws.notices("failure")
    assert task["reason"].startswith("error_crash: ")
    for text in (notice["text"], *(ws.cli(*words).out for words in (("show", "t"), ("status",), ("digest",)))):
        assert "exit 1" in text
        assert "error_crash" not in text


def test_the_notice_of_a_file_outside_the_scope_has_the_command_that_allows_it(ws):
    project = Project(ws)
    project.run("touch 'ops/two words'")

    (notice,) = ws.notices("escalation")
    command = notice["text"].partition("` allows it")[0].rpartition("`reconcile ")[2]
    assert ws.cli("status").out.count("--allow") == 1
    ws.cli(*shlex.split(command))

    assert project.settled()["state"] == "done"
