"""The commands that do nothing but send a person's requests through the door. A new way to step in is one more row."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reconciler.cli.output import complain
from reconciler.cli.session import add_waive_option, decide, open_workspace, waivers_given, words_given
from reconciler.errors import Refused
from reconciler.people.controllers.decisions import Cancel, Decide, Dismiss, Pause
from reconciler.people.controllers.request import Request
from reconciler.people.controllers.stepping_in.editing import Edit, Rewrite
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.controllers.stepping_in.reverts import RevertTask
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.takeover import Resolve, Submit
from reconciler.people.controllers.stepping_in.widening import Widen, with_wider_scope
from reconciler.tasks.controllers.retry import Retry, RetryAll

Argument = Callable[[argparse.ArgumentParser], object]


@dataclass(frozen=True)
class Decision:
    summary: str
    arguments: tuple[Argument, ...]
    requests: Callable[[argparse.Namespace], Iterable[Request[str]]]

    def configure(self, parser: argparse.ArgumentParser) -> None:
        for add in self.arguments:
            add(parser)

    def run(self, args: argparse.Namespace) -> None:
        decide(args, *self.requests(args))


def _argument(name: str, **options: Any) -> Argument:
    return lambda parser: parser.add_argument(name, **options)


def tokens(text: str) -> int:
    """Argparse puts this function's name into its complaint."""
    if not 0 < (number := int(text.replace(",", ""))) <= 10**15:
        raise ValueError(text)
    return number


def _approvals(args: argparse.Namespace) -> Iterable[Request[str]]:
    for name in dict.fromkeys(args.ids):
        yield Widen(name, tuple(args.allow)) if args.allow else Decide(name, True, without_edits=args.without_edits)


def priority(text: str) -> int:
    """A number or a word, as in a task file. Argparse puts this function's name into its complaint."""
    from reconciler.config.ticket import priority_in  # It brings the YAML reader, which most commands do without.

    if (number := priority_in(text)) is None:
        raise ValueError(text)
    return number


def _rewrite(args: argparse.Namespace, name: str) -> Rewrite | None:
    if args.file is None:
        return None
    from reconciler.api.edits import read_rewrite  # It brings pydantic and git.

    path = Path(args.file) if Path(args.file).exists() else Path(args.directory, args.file)
    with open_workspace(args) as reconciler:
        rewrite, warnings = read_rewrite(reconciler, name, path, waivers_given(args))
    for warning in warnings:
        complain(str(warning))
    return rewrite


def _edit(args: argparse.Namespace) -> list[Request[str]]:
    if args.waive and args.file is None:
        raise Refused("--waive is for the text of --file")
    return [Edit(args.id, _rewrite(args, args.id), args.priority, words_given(args.note))]


def _retry(args: argparse.Namespace) -> list[Request[str]]:
    first, *others = dict.fromkeys(args.ids)
    if others and (args.file is not None or args.allow):
        raise Refused("--file and --allow are for one task")
    options = words_given(args.note), args.budget, waivers_given(args), args.team, args.checks_only
    if others:
        return [RetryAll(tuple(Retry(name, *options) for name in (first, *others)))]
    return [with_wider_scope(Retry(first, *options, _rewrite(args, first)), first, args.allow)]


_ID, _TASK = _argument("id", metavar="ID"), _argument("id", metavar="TASK")
_ALLOW = _argument("--allow", action="append", default=[], metavar="GLOB", help="add this to the task's scope")
_FILE = _argument("--file", metavar="FILE", help="the task's file, with its new text and terms")
_AS_SHOWN = _argument(
    "--fingerprint", metavar="F", help="refuse unless it is still as `--json` showed it under this fingerprint"
)

DECISIONS = {
    "answer": Decision(
        "Answer the question of a task that is awaiting_input. Its agent goes on with the question and the answer.",
        (
            _TASK,
            _argument("text", nargs="+", metavar="TEXT", help="the answer; - reads it from standard input"),
            _ALLOW,
            _AS_SHOWN,
        ),
        lambda args: [with_wider_scope(AnswerQuestion(args.id, words_given(" ".join(args.text))), args.id, args.allow)],
    ),
    "approve": Decision(
        "Approve a gate (<run>.<gate>) or a task's change, or widen the scope of a task that was escalated for it.",
        (
            _argument("ids", nargs="+", metavar="ID"),
            _argument(
                "--without-edits",
                action="store_true",
                help="land what was checked, although it has been edited by hand since",
            ),
            _ALLOW,
            _AS_SHOWN,
        ),
        _approvals,
    ),
    "cancel": Decision(
        "Stop a run, step or task, and everything that it started.", (_ID, _AS_SHOWN), lambda args: [Cancel(args.id)]
    ),
    "dismiss": Decision(
        'Take a failure or an escalation off "Needs you". It stops nothing, and `retry` still works.',
        (_argument("ids", nargs="+", metavar="ID", help="a task or gate, or a run for all of its failures"),),
        lambda args: map(Dismiss, args.ids),
    ),
    "edit": Decision(
        "Change a queued or running task. It keeps its id, its dependants and its work, and spends no attempt.",
        (
            _TASK,
            _FILE,
            _argument("--priority", type=priority, metavar="N", help="a higher one starts first; or high, low"),
            _argument("--note", default="", metavar="TEXT", help="for its agent; - reads standard input"),
            add_waive_option,
            _AS_SHOWN,
        ),
        _edit,
    ),
    "pause": Decision("Start nothing new. What is running goes on.", (), lambda _: [Pause()]),
    "reject": Decision(
        "Reject a gate, a plan or a task's change.",
        (_ID, _argument("--note", default="", metavar="TEXT", help="why; a retry is told all of it"), _AS_SHOWN),
        lambda args: [Decide(args.id, approved=False, note=words_given(args.note))],
    ),
    "resolve": Decision(
        "Close a task that was done some other way. It is done, and its dependants go on.",
        (_TASK, _argument("--commit", metavar="SHA", help="the commit on the target that did it")),
        lambda args: [Resolve(args.id, args.commit)],
    ),
    "resume": Decision("Go on after `pause`.", (), lambda _: [Pause(paused=False)]),
    "retry": Decision(
        "Give runs or tasks that ended badly or were reverted another go. Steps that succeeded are not run again.",
        (
            _argument("ids", nargs="+", metavar="ID"),
            _FILE,
            _argument("--note", default="", metavar="TEXT", help="for every later attempt; - reads standard input"),
            _argument("--checks-only", action="store_true", help="run the checks again on the work, with no agent"),
            _argument("--budget", type=tokens, metavar="N", help="a new limit for the task's or its run's tokens"),
            _argument("--team", help="give the task to another team"),
            _ALLOW,
            add_waive_option,
        ),
        _retry,
    ),
    "revert": Decision(
        "Take a landed change back, through the queue and the checks. The command is the approval.",
        (_TASK,),
        lambda args: [RevertTask(args.id)],
    ),
    "revise": Decision(
        "Send a waiting change, or an open pull request, back to its agent with a note. The rework returns to you.",
        (
            _TASK,
            _argument("--note", required=True, metavar="TEXT", help="what should differ; - reads standard input"),
            _ALLOW,
            _AS_SHOWN,
        ),
        lambda args: [with_wider_scope(Revise(args.id, words_given(args.note)), args.id, args.allow)],
    ),
    "submit": Decision(
        "Hand in a task that you have finished in its workdir or on its branch. It passes the same guard and checks.",
        (_TASK,),
        lambda args: [Submit(args.id)],
    ),
}
