"""What every prompt says about the task's scope, and about how to report."""

import json
import shlex
from collections.abc import Iterable

from reconciler.sandbox.bubblewrap import why_withheld
from reconciler.sandbox.checkout_cover import checkout_of
from reconciler.store.context import Context
from reconciler.tasks.model.brief import Brief
from reconciler.tasks.model.task import TaskRole

_HINTS = {
    "needs_decision": "a person must choose between options",
    "needs_review": "a person should look at the work",
    "blocked": "something outside your control keeps you from finishing",
    "critical_finding": "you found something urgent, such as a security hole or data loss",
}
_ASKING = (
    "- If only a person can settle something that you need to go on, ask, and then stop: set `status` to "
    '"needs_input", and add `question` and, if you like, a list of `options`. Your files are kept, and you are '
    "started again with the answer. That may take hours, so decide small things yourself."
)


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- `{item}`" for item in items)


def scope_section(context: Context, brief: Brief) -> str:
    workplace, folder = brief.workplace, context.layout.workdir_for(brief.task, brief.scope)
    if workplace is None:
        return f"## Where to work\n\nWork in {folder}." if brief.is_outside else ""
    scope = workplace.scope
    place = f"Work only in {folder}, which" if brief.is_outside else "Your working directory"
    parts = ["## Scope", f"{place} is a private clone of the repository."]
    package = context.layout.resolve(workplace.target.repository).resolve()
    if (top := checkout_of(package)) and top != package:
        parts.append(
            f"The task was written in its folder `{package.relative_to(top)}`. The globs here start at the top."
        )
    if brief.role is TaskRole.EXAMINER:
        parts.append(f"Only the files that match these are taken from it:\n\n{_listed(scope.paths)}")
    elif scope.paths:
        parts.append(f"You may add, change or delete only the files that match:\n\n{_listed(scope.paths)}")
        if scope.forbidden_paths:
            parts.append(f"Even so, leave these alone:\n\n{_listed(scope.forbidden_paths)}")
        parts.append(
            "The files that you leave in the clone are your work, committed or not. Do not push. One change outside "
            "this scope, a stray file included, and none of the work lands. If the task cannot be done within it, "
            "say so and report `blocked`. If the work needs a new file that git ignores, or one that setup wrote, "
            "stage it with `git add -f`. A person must then approve an ignored one, so stage no build output."
        )
    else:
        parts.append("This task is read-only: do not add, change or delete any file in it.")
    if scope.commands:
        parts.append(f"Run only shell commands that begin with one of these:\n\n{_listed(scope.commands)}")
    elif scope.commands is not None:
        parts.append("Run no shell commands.")
    if workplace.setup and brief.is_outside and why_withheld(context, brief.sandbox, brief.sandbox.settings.sandbox):
        commands = _listed(map(shlex.join, workplace.setup))
        parts.append(f"The clone's setup was not run, for want of a sandbox. Its commands are:\n\n{commands}")
    verify = brief.assignment.verify
    if verify and scope.paths and not brief.role.is_helper:
        parts.append(f"Before the work lands, these must pass:\n\n{_listed(map(shlex.join, verify))}")
        parts.append(
            "If you change what the code does, add or edit a test that fails without your change and passes with it, "
            "where the scope allows. It is run both ways, and a change with no such test is trusted less. Do not skip "
            "or weaken a test or a check to get it to pass, and leave no scratch files or debug output."
        )
    return "\n\n".join(parts)


def network_section(brief: Brief) -> str:
    """Most programs say no more of a refused host than "403", so the agent is told beforehand."""
    team = brief.sandbox.settings
    if team.sandbox != "strict" or brief.is_outside:
        return ""
    listed = [*team.hosts, *(f"localhost:{port}" for port in team.ports)]
    parts = [
        "## Network",
        f"You can reach only these hosts:\n\n{_listed(listed)}" if listed else "You can reach no other machine.",
        "The sandbox's proxy answers 403 for any other host. Do not look for a way round it. If the task needs one, "
        f"name it in your report: a person can add it to `teams.{brief.sandbox.team}.hosts`.",
    ]
    if brief.refused_hosts:
        parts.append(f"The previous attempt was refused these:\n\n{_listed(brief.refused_hosts)}")
    return "\n\n".join(parts)


def services_section(brief: Brief) -> str:
    if not (services := brief.sandbox.services) or brief.is_outside:
        return ""
    lines = (
        f"- `{name}`" + (f": {', '.join(service.variables)}" if service.variables else "")
        for name, service in services.items()
    )
    return (
        "## Services\n\nThese are running for you alone, and their variables are set. Do not start them again. Their "
        "logs are in the folder that RECONCILE_SERVICES names. The checks get new ones, without your data.\n\n"
    ) + "\n".join(lines)


def reporting_section(context: Context, brief: Brief) -> str:
    example = {
        **({"attempt": brief.attempt} if brief.is_outside else {}),
        "status": "ok",
        "summary": "One or two sentences.",
        "followups": list[str](),
        "relay_hints": dict.fromkeys(_HINTS, False),
        "callback_schedule_created": False,
    }
    fields = [
        '- `status`: "ok", or "failed" if you could not do the task.',
        "- `followups`: work that remains for later, one sentence each.",
        *(f"- `{name}`: true if {meaning}." for name, meaning in _HINTS.items()),
        "- `callback_schedule_created` stays false: create no schedule or callback, and write no `.done` file.",
    ]
    if not brief.role.is_helper:
        fields.insert(1, _ASKING)
    if brief.scope and brief.scope.paths and not brief.role.is_helper:
        fields.insert(1, "- `commit_message`: add it to propose your change's message, in the style of `git log`.")
    opening, more = _outside_reporting(context, brief) if brief.is_outside else (_own_reporting(), [])
    parts = ["## How to report", opening, f"```json\n{json.dumps(example)}\n```", "\n".join([*fields, *more])]
    return "\n\n".join([*parts, "Put no key, token or password in a report."])


def _own_reporting() -> str:
    return (
        "Nobody reads along while you work. Your final message is kept as the task's report, so say in it what you "
        "did and what you could not do. When the work is finished, and not before, write this JSON to the file that "
        "the environment variable RECONCILE_RESULT names:"
    )


def _outside_reporting(context: Context, brief: Brief) -> tuple[str, list[str]]:
    layout = context.layout
    opening = (
        f"This is attempt {brief.attempt} of task {brief.task}. "
        f"As your last act, write this JSON to {layout.events / f'{brief.task}.result.json'}:"
    )
    more = [f"- `attempt` must be {brief.attempt}.", "- `tokens`: add it if you know how many you used."]
    if brief.executor.schedules:
        more.append(
            f"\nWhile you work, touch {layout.heartbeats / brief.task} every few minutes, to show that you live."
        )
    else:
        finish = shlex.join(
            ["reconcile", "-C", str(layout.root), "finish", brief.task, "--attempt", str(brief.attempt)]
        )
        more.append(f"\nOr write it to any FILE outside your work, and run `{finish} --result FILE`.")
    return opening, more
