"""Runs the makers' own CLIs against a scripted model API, in a network namespace that has only loopback.

    agent = RealAgent("claude", tmp_path, [{"tool": ["Bash", {"command": "ls"}]}, {"text": "Done."}])
    agent.claude("Say hello.", "--settings", file, cwd=folder)    # the CLI by itself
    agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait")    # or all of the product around it
    agent.requests    # what the model was sent

`model_api.py` describes the script. The CLI has a new HOME and a dummy key. Each run starts the script again.
"""

import json
import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from reconciler.sandbox import bubblewrap
from tests.support import model_api
from tests.support.crashing import THOROUGH
from tests.support.outside_data import CHECKOUT
from tests.support.project import FILES, Project
from tests.support.workspace import RECONCILE

PROGRAMS = CHECKOUT / ".tools/agent-clis/node_modules/.bin"
ACP_PROGRAMS = Path(os.environ.get("TEST_ACP_AGENTS") or CHECKOUT / ".tools/acp-agents") / "node_modules/.bin"
_URL = f"http://127.0.0.1:{model_api.PORT}"
_VARIABLES = {
    "claude": {
        "ANTHROPIC_BASE_URL": _URL,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    "codex": {"OPENAI_API_KEY": "dummy"},
    "gemini": {"GOOGLE_GEMINI_BASE_URL": _URL, "GEMINI_API_KEY": "dummy"},
}
_SCRIPTED_PROVIDER = {
    "npm": "@ai-sdk/anthropic",
    "options": {"baseURL": f"{_URL}/v1", "apiKey": "dummy"},
    "models": {"m": {"name": "m", "limit": {"context": 200_000, "output": 8000}}},
}
_VARIABLES |= {
    "codex-acp": _VARIABLES["codex"],
    "claude-agent-acp": _VARIABLES["claude"],
    "qwen": {"ANTHROPIC_BASE_URL": _URL, "ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_MODEL": "m"},
    "opencode": {
        **{
            f"OPENCODE_DISABLE_{what}": "1"
            for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        },
        "npm_config_offline": "true",
        "OPENCODE_CONFIG_CONTENT": json.dumps(
            {
                "model": "scripted/m",
                "enabled_providers": ["scripted"],
                "permission": {"edit": "ask", "bash": "ask"},
                "provider": {"scripted": _SCRIPTED_PROVIDER},
            }
        ),
    },
    "copilot": {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_BASE_URL": _URL,
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "claude-sonnet-4.5",
    },
}
_SETTINGS = {
    "codex": (
        ".codex/config.toml",
        'model_provider = "scripted"\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n'
        "features.plugins = false\n"
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{_URL}/v1"\nenv_key = "OPENAI_API_KEY"\n',
    ),
    "gemini": (
        ".gemini/settings.json",
        '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}',
    ),
}
_SETTINGS["codex-acp"] = _SETTINGS["codex"]
_SHELL_TOOLS = {
    "claude": ("Bash", "command"),
    "claude-agent-acp": ("Bash", "command"),
    "qwen": ("run_shell_command", "command"),
    "codex": ("exec_command", "cmd"),
    "codex-acp": ("exec_command", "cmd"),
    "gemini": ("run_shell_command", "command"),
    "opencode": ("bash", "command"),
    "copilot": ("bash", "command"),
}


def shell(name, command, **more):
    """The reply with which this agent's model runs a command."""
    tool, argument = _SHELL_TOOLS[name]
    described = {"description": "A command"} if tool == "bash" else {}
    return {"tool": [tool, {argument: command, **described, **more}]}


@cache
def _own_network():
    """The words that run a command in a new network namespace, or None where that is not allowed."""
    for user in ([], ["--map-root-user"]):
        words = ["unshare", "--net", *user, "sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
            return words
    return None


class RealAgent:
    def __init__(self, name, folder, script):
        is_native = name in ("claude", "codex", "gemini")
        programs, installer = (PROGRAMS, "agent-clis") if is_native else (ACP_PROGRAMS, "agents-acp")
        if not (programs / name).exists():
            pytest.skip(f"{name} is not installed; source .ci/install/{installer}.sh")
        if _own_network() is None:
            pytest.skip("a network namespace cannot be made here")
        self.program = programs / name
        self._folder = Path(folder) / f"real-{name}"
        self.home = self._folder / "home"
        self.home.mkdir(parents=True)
        self.script = script
        path = f"{PROGRAMS}:{ACP_PROGRAMS}:{os.environ['PATH']}"
        self.env = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", **_VARIABLES[name]}
        if name in _SETTINGS:
            relative, text = _SETTINGS[name]
            (self.home / relative).parent.mkdir()
            (self.home / relative).write_text(text)

    def without_retries(self):
        """A native CLI would try for minutes before it gave up on its API."""
        self.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
        if (settings := self.home / ".codex/config.toml").exists():
            settings.write_text(settings.read_text() + "request_max_retries = 0\nstream_max_retries = 0\n")
        if (settings := self.home / ".gemini/settings.json").exists():
            settings.write_text(json.dumps(json.loads(settings.read_text()) | {"general": {"maxAttempts": 1}}))

    def run(self, *command, cwd, stdin=""):
        """Any command, with the API beside it. It must not leave an agent running, since the API goes with it."""
        script = self._folder / "script.json"
        script.write_text(json.dumps(self.script))
        served = [sys.executable, model_api.__file__, script, self._folder / "requests.jsonl"]
        argv = list(map(str, [*_own_network(), *served, *command]))
        return subprocess.run(argv, cwd=cwd, env=self.env, input=stdin, capture_output=True, text=True, timeout=280)

    def claude(self, prompt, *args, cwd):
        """The events of one headless run."""
        done = self.run(self.program, "-p", "--output-format", "stream-json", "--verbose", *args, cwd=cwd, stdin=prompt)
        assert done.stdout, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def reconcile(self, ws, *args):
        return self.run(*RECONCILE, *args, cwd=ws.root)

    def in_shell(self, ws, script):
        """Several commands beside one run of the API. The script may call `reconcile`, or start `$RECONCILE`."""
        lines = [f"RECONCILE={shlex.quote(' '.join(RECONCILE))}", 'reconcile() { $RECONCILE "$@"; }', script]
        return self.run("sh", "-c", "\n".join(lines), cwd=ws.root)

    @property
    def keys(self):
        """One for each request, also for those that offer no tools and are not among `requests`."""
        return (self._folder / "keys").read_text().splitlines()

    @property
    def requests(self):
        path = self._folder / "requests.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


thorough = pytest.mark.skipif(not THOROUGH, reason="this program is slow to start; set TEST_THOROUGH=1")


def sample(*usual, of):
    """These always run, and the others only in a thorough run."""
    return [name if name in usual else pytest.param(name, marks=thorough) for name in of]


def prepare(ws, name, script, *, text="Add a greeting.", team=None, attempts=1, scope=None, files=None, **terms):
    """A repository whose team `dev` is this agent, in the sandbox. Gives it, the agent, and the file of a task `t`."""
    agent = RealAgent(name, ws.root.parent, script)
    # Without a model, Gemini CLI first asks another one which to use.
    usual = {"agent": name, "sandbox": "required", **({"model": "gemini-2.5-pro"} if name == "gemini" else {})}
    team = {key: value for key, value in (usual | (team or {})).items() if value is not None}
    if team["sandbox"] != "off" and (problem := bubblewrap.why_unavailable(strict=team["sandbox"] == "strict")):
        pytest.skip(problem)
    project = Project(ws, FILES | (files or {}))
    ws.configure(teams={"dev": team}, limits={"attempts_per_step": attempts})
    allowed = {"paths": ["src/**"], "merge_policy": "auto"} | (scope or {})
    return project, agent, ws.task_file("t", text, allowed_resources=allowed, **terms)


def dispatch(ws, name, script, **options):
    """Take the task as far as it goes."""
    project, agent, task = prepare(ws, name, script, **options)
    done = agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait")
    print(done.stdout, done.stderr, ws.cli("logs", "t").out)
    return project, agent
