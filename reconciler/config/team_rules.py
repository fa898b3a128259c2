"""Rules on whether a team can do the work it is given."""

import shlex
from collections.abc import Collection, Iterator

from reconciler.config.document import Document, Location
from reconciler.config.fields import did_you_mean
from reconciler.config.guards.hosts import loopback_ports
from reconciler.config.repositories import about, repository_named, unknown_repository
from reconciler.config.settings import Settings, TeamSettings
from reconciler.config.work_keys import ExaminerTerms, ReviewTerms, WorkKeys

SCOPE_EXAMPLE = 'allowed_resources: {paths: ["src/**", "tests/**"]}'
_TELLING_OF_WINDOWS = ("claude", "codex")
_WITHOUT_OUR_HOOK = ("--bare", "--safe-mode", "--settings")


def unknown_team(name: str, teams: Collection[str]) -> str:
    hint = did_you_mean(name, teams) or f"; the teams are {', '.join(teams)}"
    return f"team '{name}' is not configured in reconciler.yaml{hint}"


def team_problems(name: str, settings: Settings, *, prompt: bool) -> Iterator[str]:
    team = settings.teams.get(name)
    if team is None:
        yield unknown_team(name, settings.teams)
    elif prompt and not team.takes_prompts:
        yield f"team '{name}' cannot take a prompt; give it an `agent` or a `command` in reconciler.yaml"
    elif prompt and team.agent == "acp" and not team.command:
        yield f"team '{name}' speaks ACP, so it needs a `command` in reconciler.yaml, such as [opencode, acp]"
    elif prompt and team.agent == "cokacdir" and (team.chat_id is None or not team.key_file):
        yield f"team '{name}' is a cokacdir bot, so it needs `chat_id` and `key_file` in reconciler.yaml"


def _examiner_problems(name: str, settings: Settings) -> Iterator[str]:
    yield from team_problems(name, settings, prompt=True)
    if (team := settings.teams.get(name)) and team.task_queue:
        yield f"team '{name}' sends its files through the git remote, where an author could read its tests"


def stronger_problems(name: str, settings: Settings) -> Iterator[str]:
    chain = [name]
    while (team := settings.teams.get(chain[-1])) and team.stronger and team.stronger not in chain[1:]:
        chain.append(team.stronger)
        if team.stronger == name:
            yield f"`stronger` goes round in a circle: {' -> '.join(chain)}"
            return
    for stronger in chain[1:2]:
        yield from team_problems(stronger, settings, prompt=True)


def metering_gaps(settings: Settings) -> Iterator[tuple[str, str]]:
    """The teams for which a limit holds less well than one would think, each with why."""
    for name, team in settings.teams.items():
        if team.agent == "acp" and team.sandbox != "strict":
            partial = (
                "its usage is partial: estimated while it runs, and then its agent's own count, which may miss some"
            )
            yield name, f"team '{name}' speaks ACP, so {partial}. Its budgets are approximate"
        if team.max_window_percent is not None and team.agent not in _TELLING_OF_WINDOWS:
            silent = f"a {team.agent} agent does not say how much of a usage window is used"
            yield name, f"max_window_percent has no effect on team '{name}', since {silent}; only claude and codex do"
        elif team.max_window_percent is not None and team.max_window_percent <= 1:
            yield name, f"max_window_percent of team '{name}' is {team.max_window_percent:g}%; write 80 for 80%"
        if settings.limits.daily_usd is None or team.prices:
            continue
        if team.agent == "claude":
            yield name, f"team '{name}' names its cost only at the end; give it `prices`, so that daily_usd can stop it"
        elif team.takes_prompts:
            yield name, f"team '{name}' has no `prices`, so under daily_usd it waits once it reports tokens and no cost"


def _command_problem(command: str) -> str | None:
    try:
        words = shlex.split(command)
    except ValueError:
        return "has an unclosed quote, so it allows nothing"
    if {"&&", "||", "|", ";"} & set(words):
        return "chains commands, so it allows nothing; list each one by itself"
    return None if words else "is empty, so it allows nothing"


def why_unenforced(team: TeamSettings) -> str | None:
    """Why a scope's `commands` would be only words in this team's prompts."""
    if team.agent == "acp":
        return " (an ACP agent); it holds only for the commands that the agent asks about"
    if team.agent != "claude":
        return f" (a {team.agent} agent); it is only stated in the prompt"
    flags = [word for word in team.args if word.partition("=")[0] in _WITHOUT_OUR_HOOK]
    return f": {flags[0]} in its args turns the hook off" if flags else None


def unenforced_commands(name: str | None, settings: Settings) -> Iterator[str]:
    """Why `commands` would not be enforced, on the team and on those that may stand in for it."""
    seen: list[str] = []
    while name and name not in seen and (team := settings.teams.get(name)):
        who = f"team '{name}'" + (f", the fallback of '{seen[-1]}'" if seen else "")
        if why := why_unenforced(team):
            yield f"`commands` cannot be enforced for {who}{why}"
        seen.append(name)
        name = team.fallback


def settings_for(written: str, settings: Settings, document: Document, at: Location) -> Settings:
    """The settings about the repository that some work with a scope names."""
    if (name := repository_named(settings, written)) is None:
        document.report((*at, "repository"), "repository", unknown_repository(settings, written))
    elif not name and settings.repositories and not settings.repository.name:
        document.report(at, "repository", f"it must name its `repository`: one of {', '.join(settings.repositories)}")
    return about(settings, name or "")


def check_second_agents(
    review: ReviewTerms | None, examiner: ExaminerTerms | None, settings: Settings, document: Document, at: Location
) -> None:
    for problem in team_problems(review.team, settings, prompt=True) if review and review.team else ():
        document.report((*at, "review"), "review", problem)
    for problem in _examiner_problems(examiner.team, settings) if examiner and examiner.team else ():
        document.report((*at, "examiner"), "examiner", problem)


def check_work_keys(
    terms: WorkKeys, team_name: str, settings: Settings | None, document: Document, at: Location
) -> None:
    if "allowed_resources" not in terms.model_fields_set:
        for key in sorted({"verify", "prove", "review", "examiner", "pins"} & terms.model_fields_set):
            document.report((*at, key), key, f"{key} applies to a change, so it needs `{SCOPE_EXAMPLE}`")
    if terms.replace_verify and "verify" not in terms.model_fields_set:
        message = "replace_verify needs a `verify` to stand in for the repository's; `verify: []` runs none"
        document.report((*at, "replace_verify"), "replace_verify", message)
    allowed = terms.allowed_resources
    for command in (allowed and allowed.commands) or ():
        if problem := _command_problem(command):
            document.report((*at, "allowed_resources", "commands"), "commands", f"'{command}' {problem}", "warning")
    if settings is None:
        return
    check_second_agents(terms.review, terms.examiner, settings, document, at)
    if allowed and allowed.commands is not None:
        for message in unenforced_commands(team_name, settings):
            document.report((*at, "allowed_resources", "commands"), "commands", message, "warning")
    policy = allowed and (allowed.merge_policy or settings.repository.merge_policy)
    if policy and policy not in (policies := settings.repository.allowed_merge_policies):
        message = f"merge_policy {policy} is not in repository.allowed_merge_policies ({', '.join(policies)})"
        document.report((*at, "allowed_resources", "merge_policy"), "merge_policy", message)
    elif policy == "pr" and not (settings.repository.remote and (settings.repository.pr_command or settings.forge)):
        message = "merge_policy pr needs repository.remote and repository.pr_command or a forge in reconciler.yaml"
        document.report((*at, "allowed_resources", "merge_policy"), "merge_policy", message)


def sandbox_gaps(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """The team, its key, and the message."""
    for name, team in settings.teams.items():
        # Every sandbox hides a task's other repositories, and `readable` shows them again.
        readable = () if settings.repositories and team.sandbox != "off" else team.readable
        for key, given in (("hosts", team.hosts), ("ports", team.ports), ("readable", readable)):
            if given and team.sandbox != "strict":
                yield name, key, f"`{key}` has no effect, since team '{name}' does not have `sandbox: strict`"
        if team.sandbox == "strict" and not team.sandbox_is_default and team.agent in ("cokacdir", "external"):
            yield name, "sandbox", f"we do not start a {team.agent} agent, so `strict` holds only setup and the checks"
        if team.resources and team.agent in ("cokacdir", "external"):
            yield name, "resources", f"`resources` cannot hold a {team.agent} agent, which we do not start"
        if not (team.ports or loopback_ports(team.hosts)) and {"localhost", "127.0.0.1"}.intersection(team.hosts):
            yield name, "hosts", "in the sandbox, localhost is the sandbox itself; list this machine's under `ports`"
