"""Claude Code, as `claude -p --output-format stream-json`."""

import json
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from reconciler import durable
from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import Dialect
from reconciler.agents.dialects.claude_stream import EVENTS, Block, ClaudeStream, Event, Message, claude_home
from reconciler.agents.narration import call, events, note, output, said
from reconciler.agents.stream import Stream
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.session import Session

_GUARDED_TOOLS = "Bash|Monitor|PowerShell|Write|Edit|MultiEdit|NotebookEdit"
_ON_BACKGROUND_WORK = "Before you finish, wait for each background command that you have started, or stop it."
_HOOK = "import sys; sys.path.append(sys.argv[1]); from reconciler.hooks.pre_tool_use import main; sys.exit(main([]))"


def _settings_file(paths: AttemptPaths) -> Path:
    return paths.prompt.with_suffix(".settings.json")


def _hook_settings(rules: str, *, grants: bool) -> bytes:
    # The rules are named in the command, since the repository's own settings can change the environment.
    python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _HOOK, str(Path(__file__).parents[3])]
    hook = {
        "type": "command",
        "command": f"RECONCILE_SCOPE={shlex.quote(rules)} {shlex.join(python)} || exit 2",
        "timeout": 30,
        "onFailure": "block",
    }
    hooks = {"PreToolUse": [{"matcher": _GUARDED_TOOLS, "hooks": [hook]}]}
    if grants:  # It asks before it writes such files as `.npmrc`, and with nobody to answer it would refuse.
        hooks["PermissionRequest"] = hooks["PreToolUse"]
    # With either of these, the repository's settings could keep the hook from running.
    pinned = {"disableAllHooks": False, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}
    return json.dumps(pinned | {"hooks": hooks}, indent=2).encode()


class _Claude(Dialect):
    package = "@anthropic-ai/claude-code"
    oldest_version = (2, 1, 281)
    sessions_folder, login_file = "projects", ".credentials.json"
    # Not CLAUDE_CODE_*: a session that runs us has put its own state there, and one of them turns hooks off.
    variables = (
        *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "API_TIMEOUT_MS", "DISABLE_*"),
        *("CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_MAX_*", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*"),
    )

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        argv = [*(spec.command or ["claude"]), "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--include-partial-messages"]  # Only these events carry the output tokens while it runs.
        argv += ["--allowedTools", "Bash,WebFetch,WebSearch", "--add-dir", str(paths.exchange)]
        # Work that is put off, or done in another tree, would never be collected.
        argv += ["--disallowedTools", "CronCreate,ScheduleWakeup,EnterWorktree"]
        if rules := env.get("RECONCILE_SCOPE"):
            own_mode = any(word.partition("=")[0] == "--permission-mode" for word in spec.args)
            durable.replace(_settings_file(paths), _hook_settings(rules, grants=not own_mode))
            argv += ["--settings", str(_settings_file(paths))]
        # Its `commands` may leave it no way to read a variable.
        argv += ["--append-system-prompt", f"$RECONCILE_RESULT is {paths.result}\n{_ON_BACKGROUND_WORK}"]
        argv += ["--resume", spec.resumes.id] if spec.resumes else []
        argv += ["--permission-mode", "acceptEdits", *(["--model", spec.model] if spec.model else [])]
        return [*argv, *spec.args]

    def environment(self, spec: AttemptSpec, env: Mapping[str, str]) -> dict[str, str]:
        return {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"}  # An `@word` in a prompt would attach a file.

    def framed(self, prompt: str) -> str:
        """The prompt, in a form in which Claude Code does not take a leading `/help` for one of its own commands."""
        return f"## Task\n\n{prompt}" if prompt.lstrip().startswith("/") else prompt

    def home(self, env: Mapping[str, str]) -> Path:
        return claude_home(env)

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        names = ("settings.json", "CLAUDE.md", "hooks", "agents", "commands", "skills", "plugins")
        return [_settings_file(paths), *(self.home(env) / name for name in names)]

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_")
        return any(name.startswith(names) for name in env) or (self.home(env) / ".credentials.json").exists()

    def stream(self, log: Path, exchange: Path | None = None, resumes: Session | None = None) -> Stream:
        return ClaudeStream(log, resumes)

    def narrate(self, lines: Iterable[str]) -> Iterator[str]:
        for event in events(EVENTS, lines):
            if isinstance(event, str):
                yield event
            elif event.type == "result":
                ending = "failed" if event.is_error else "finished"
                why = "".join(f"; {error}" for error in event.errors)
                yield note(f"{ending} ({event.terminal_reason or event.subtype}), ${event.total_cost_usd:.2f}{why}")
            elif isinstance(event.message, Message):
                yield from (_narrate_block(event, block) for block in event.message.blocks)
            elif event.subtype == "init":
                yield note(f"started, with {event.model}")
            elif event.subtype == "api_retry":
                yield note(f"the API failed ({event.error_status or event.error}); retry {event.attempt}")
            elif event.subtype == "compact_boundary":
                yield note("the context was compacted")


def _narrate_block(event: Event, block: Block) -> str:
    if block.type == "tool_use":
        return call(block.name, block.input)
    if block.type == "tool_result":
        text = "\n".join(part.text for part in block.content) if isinstance(block.content, list) else block.content
        return output(text or "", failed=bool(block.is_error))
    return said(block.text) if event.type == "assistant" else ""


DIALECT = _Claude()
