"""The `repository` section of reconciler.yaml."""

import re
from typing import Annotated, get_args

from pydantic import AfterValidator, BeforeValidator, Field, computed_field

from reconciler.config.commit_template import DEFAULT_TEMPLATE, checked_template
from reconciler.config.compiled import EvidenceLevel, MergePolicy
from reconciler.config.fields import Choice, Command, Commands, Count, Listed, Many, Name, Span, Text, TextByName
from reconciler.config.parsing import Model
from reconciler.config.work_keys import (
    AllowedResources,
    ExaminerTerms,
    Glob,
    RepositoryPath,
    ReviewTerms,
    none_if_false,
)

_MOST_CAREFUL_FIRST = ("manual", "pr", "none", "tiered", "auto")
_CI = [
    "{.github,.gitlab,.circleci,.buildkite,.ci,.husky}/**",
    "{.gitlab-ci.yml,.travis.yml,azure-pipelines.yml,bitbucket-pipelines.yml,.pre-commit-config.yaml}",
    "**/{Jenkinsfile,CODEOWNERS,.gitattributes,.gitmodules}",
]
_MANIFESTS = [
    "**/{package.json,package-lock.json,pnpm-lock.yaml,.npmrc,*.lock}",
    "**/{pyproject.toml,setup.py,setup.cfg,requirements*.txt,Pipfile}",
    "**/{Cargo.toml,go.mod,go.sum,Gemfile,composer.json,pom.xml,*.gradle,*.gradle.kts,*.csproj}",
    "**/{Makefile,Dockerfile*,docker-compose*.y*ml,compose.y*ml,*.tf,.env,.env.*}",
]
_SCHEDULES = ["**/{crontab,*.cron,*.timer,*.service}", "**/cron.d/**"]
_AGENT_INSTRUCTIONS = [
    "**/{AGENTS.md,CLAUDE.md,CLAUDE.local.md,GEMINI.md,.cursorrules,.mcp.json}",
    "**/{.claude,.codex,.gemini,.cursor}/**",
    "**/reconciler.yaml",
    "pipelines/**",
]
_TESTS = [
    "**/{test,tests,__tests__,__mocks__,__snapshots__,testdata,e2e}/**",
    "spec/**",
    "**/{test_*.py,*_test.py,tests.py,*_test.go,*_spec.rb,*_test.rb,*_test.exs,test.sh,*_test.sh,test_*.sh,*.bats}",
    "**/{test,*.test,*.spec,*.test-d}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
    "**/{conftest.py,sitecustomize.py,pytest.ini,.pytest.ini,pytest.toml,tox.ini,setup.cfg,noxfile.py,.coveragerc}",
    "**/{jest,vitest,playwright,cypress,karma,ava}.{config,conf,setup,workspace}.*",
    "**/{.mocharc*,.nycrc*,.c8rc*,.taprc,.rspec,phpunit.xml*,nextest.toml}",
]


def _branch_name(name: str) -> str:
    name = name.removeprefix("refs/heads/")
    if re.search(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|(?:^|[/.]|\.lock)$", name):
        raise ValueError(f"'{name}' cannot be the name of a git branch")
    return name


def _remote_name(name: str) -> str:
    if name.startswith("-"):
        raise ValueError(f"'{name}' cannot be the name of a git remote")
    return name


def _one_file(path: str) -> str:
    if re.search(r"[*?\[\]{}\\\n]|/$", path):
        raise ValueError("name one file, and no folder or glob")
    return path


class Tiered(Model):
    """Under merge_policy tiered, a change that keeps to all of these lands by itself. Any other asks."""

    min_evidence: Choice[EvidenceLevel] = "proven"
    """With `proven`, a change needs a test that fails without it, unless it holds only tests and documentation.
    With `confirmed`, that must be an examiner's test.
    With `passing`, its checks must have passed. With `unchecked`, it need not have any.
    """
    max_files: Count = 20
    max_lines: Count = 400
    """Added and removed together."""
    max_removed_lines: Count = 100
    max_deleted_files: Count = 0
    """A renamed file counts as deleted."""
    max_binary_files: Count = 0
    protected_paths: Many[Glob] = [*_CI, *_MANIFESTS, *_SCHEDULES, *_AGENT_INSTRUCTIONS]
    """Setting this replaces the default list: CI, manifests, schedules and agent instructions."""
    also_protected: Many[Glob] = []
    """Adds to protected_paths."""


class Queue(Model):
    """How changes are verified on their way to the branch."""

    parallel: Annotated[int, Field(ge=1, le=256)] = 1
    """How many runs of `verify` may go on at once, each on the target plus the changes ahead."""
    batch: Annotated[int, Field(ge=1, le=256)] = 1
    """How many changes one run may cover. Above 1, the commits inside a batch are not tested alone."""
    flaky_retries: Annotated[int, Field(ge=0, le=10)] = 0
    """How often a commit that has failed is checked again."""


class Tests(Model):
    """How to read the result of each test, and how to run some tests alone."""

    reports: Listed[Glob] = []
    """The JUnit XML files that `verify` leaves. pytest and `node --test` need no setting."""
    select: Command | None = None
    """Runs the test files that follow it. Default: the pytest or `node --test` of `verify`, or else all of it."""


def _variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name.startswith("RECONCILE_"):
            raise ValueError(f"'{name}' cannot be the name of a service's variable")
        if "\0" in value:
            raise ValueError(f"the value of {name} holds a NUL character")
    return variables


class Service(Model):
    """A server that the tests need. It runs in the sandbox, in the clone, after `setup`."""

    command: Command
    """Starts it. Its TMPDIR is an empty folder of its own."""
    ready: Command
    """Is repeated until it exits 0, which says that the service can be used."""
    ready_seconds: Span = 60
    """A service that is not ready by then has not started."""
    variables: Annotated[TextByName, AfterValidator(_variables)] = {}
    """Given to the agent, the checks and the services."""


class Repository(Model):
    path: Text = "."
    branch: Annotated[Text, AfterValidator(_branch_name)] = "main"
    setup: Commands = []
    """Run in each clone and each verify checkout."""
    verify: Commands = []
    """Must pass on each change, before its task's own `verify`."""
    required_verify: Commands = []
    """Must pass on every change, even if its task has `replace_verify`."""
    include_ignored: Listed[Glob] = []
    """Ignored files of your checkout, such as .env, of which agents and checks get a copy. They never land."""
    test_paths: Many[Glob] = _TESTS
    """Tests and their configuration. A change to them is also checked with the target's version."""
    also_test_paths: Many[Glob] = []
    """Adds to test_paths."""
    tests: Tests = Field(default_factory=Tests.model_construct)
    services: dict[Name, Service] = {}
    """By name. Each attempt and each check gets its own, started in this order."""
    prove: bool = False
    """Send a change back to its agent until a test of its own proves it, unless its task says otherwise."""
    review: Annotated[ReviewTerms | None, BeforeValidator(none_if_false)] = None
    """A second agent judges each change before it lands, unless its task says otherwise."""
    examiner: Annotated[ExaminerTerms | None, BeforeValidator(none_if_false)] = None
    """A second agent writes tests from each task's text alone, unless the task says otherwise."""
    instructions: Annotated[RepositoryPath, AfterValidator(_one_file)] | None = None
    """A file of the target branch with your standing rules. Every agent is told them."""
    reuse_setup: bool = True
    """Copy what `setup` has left into another checkout of the same tree, or of one with the same `setup_inputs`."""
    setup_inputs: Listed[Glob] = []
    """All the files on which the result of `setup` depends, such as manifests and lock files."""
    queue: Queue = Field(default_factory=Queue.model_construct)
    merge_policy: Choice[MergePolicy] = "tiered"
    """The policy of tasks that name none.

    If `tiered` is not allowed, the default is the most careful policy that is.
    """
    allowed_merge_policies: Annotated[Listed[Choice[MergePolicy]], Field(min_length=1)] = list(get_args(MergePolicy))
    """A task that names another is refused."""
    default_resources: AllowedResources | None = None
    """The scope of a task file that has no allowed_resources."""
    commit_message: Annotated[Text, AfterValidator(checked_template)] = DEFAULT_TEMPLATE
    """Also has {{ change.subject }}, {{ change.body }}, {{ task.id }} and {{ task.title }}."""
    health_probe: Command | None = None
    """Run after a landing, in the sandbox of `verify`; failure reverts it."""
    remote: Annotated[Text, AfterValidator(_remote_name)] | None = None
    """Fetch from it before, and push to it to land."""
    pr_command: Command | None = None
    """Opens the pull request of a task whose merge_policy is pr."""
    tiered: Tiered = Field(default_factory=Tiered.model_construct)
    stack: Annotated[int, Field(ge=0, le=20)] = 0
    """How many changes that wait for a person a dependent ticket may start on top of."""

    @computed_field(return_type=str)
    def name(self) -> str:
        """What it is called in a workspace with several. The validator fills this in."""
        return ""


def default_policy(repository: Repository) -> MergePolicy:
    allowed = repository.allowed_merge_policies
    return (
        repository.merge_policy if repository.merge_policy in allowed else min(allowed, key=_MOST_CAREFUL_FIRST.index)
    )
