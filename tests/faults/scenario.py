"""A night in small: gates, an agent, verification, an approval, a landing, a dependent step, a relay and notices."""

from tests.support.bot_api import BotApi
from tests.support.cokacdir import Server
from tests.support.crashing import THOROUGH, outcome
from tests.support.project import Project

SHARES = range(3 if THOROUGH else 1)
_NOTE_START = 'echo "$RECONCILE_TASK $RECONCILE_ATTEMPT" >> "$0/starts"'
_REPORT = (
    '{"status": "ok", "summary": "written", "tokens": 7, "followups": ["ship it"], "relay_hints": {"blocked": true}}'
)
_AGENT = f"{_NOTE_START}; echo changed > src/b.txt; echo new > src/new.txt; echo '{_REPORT}' > $RECONCILE_RESULT"
_CHANGED = {"src/b.txt": "changed", "src/new.txt": "new"}


def points(count, share, sample=4):
    """In a thorough run, this share of all the points. Otherwise a few, spread evenly."""
    if THOROUGH:
        return range(share, count, len(SHARES))
    return [count * (2 * number + 1) // (2 * sample) for number in range(sample)]


class Scenario:
    """What is outside the workspace, in `out`, is the witness: no fault touches it."""

    def __init__(self, ws, command_attempts=3):
        self.ws, self.project, self.telegram = ws, Project(ws), BotApi()
        self.out = self.project.out
        self.project.team("dev", _AGENT)
        self.bots = Server(self.out / "cokacdir").install(ws)
        self.telegram.connect(ws)
        ws.configure(
            pickup={"real_wake_enabled": True}, limits={"attempts_per_step": 3, "estimated_tokens_per_minute": 0}
        )
        change = {
            "id": "change",
            "target_team": "dev",
            "task_desc": "Change it.",
            "allowed_resources": {"paths": ["src/**"], "merge_policy": "manual"},
            "verify": [["grep", "-q", "changed", "src/b.txt"]],
        }
        after = {"id": "after", "target_team": "script", "run": ["sh", "-c", _NOTE_START, str(self.out)]}
        gates = [{"id": "open", "check": ["true"]}, {"id": "ok", "approval": "each_run"}]
        after |= {"attempts": command_attempts} if command_attempts else {}  # Earlier releases lack the key.
        ws.pipeline(change, after | {"depends_on": ["change"]}, gates=gates)
        self.project.commit({".gitignore": "/state/\n/memory/\n/pipelines/\n/reconciler.yaml\n/secrets.env\n"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.telegram.close()

    def _lines(self, name):
        return (self.out / name).read_text().splitlines() if (self.out / name).exists() else []

    def _command(self, *words):
        if self.ws.cli(*words, code=None).code == 0:
            with open(self.out / "answered", "a") as file:
                file.write(" ".join(words) + "\n")

    def drive(self):
        """What the person does. It can be begun again at any time, and a command may refuse."""
        if self.ws.cli("show", "p-1", code=None).code:
            self._command("run", "p")
        for approval in ("p-1.ok", "p-1.change"):
            self.ws.cli("watch", "--until-idle", code=None)
            self._command("approve", approval)
        self.ws.cli("watch", "--until-idle", code=None)

    def check_answered_commands(self):
        for command in self._lines("answered"):
            subject = "p-1" if command == "run p" else command.removeprefix("approve ")
            assert self.ws.state(subject) != "awaiting_approval", f"`{command}` was answered, and is lost"

    @property
    def starts(self):
        return self._lines("starts")

    def results(self):
        """What must come of it, whatever went wrong on the way."""
        project, ws = self.project, self.ws
        project.git("fsck", "--connectivity-only")
        assert ws.json("--dry-run")["actions"] == [], "it does not stay settled"
        return {
            "run": (ws.state("p-1"), ws.show("p-1")["reason"]),
            "started twice": sorted({start for start in self.starts if self.starts.count(start) > 1}),
            "landings": project.landings(),
            "landed": {path: project.read(path) for path in _CHANGED},
            "checkout": project.git("status", "--porcelain"),
            "leftovers": project.leftovers(),
            "events": ws.events(),
            "verdicts": [ws.read_json(path)["verdict"] for path in sorted(ws.root.glob("memory/events/*.json"))],
            "report": ws.lines("memory/reports/p-1.change.md"),
            "completions": sorted(notice["subject"] for notice in ws.notices("completion")),
            "told": [name for name in ("change", "after") if f"p-1.{name} (" in "".join(self.telegram.texts)],
            "promises": [promise["description"] for promise in ws.json("promise", "pending")["promises"]],
        }

    def everything(self):
        """What is also the same when only the reconciler is killed."""
        calls = {flag: len(self.bots.calls(flag)) for flag in ("--cron", "--sendfile")}
        completions = "".join(self.telegram.texts).count(" done: ")
        return self.results() | outcome(self.ws) | calls | {"starts": self.starts, "completions sent": completions}


EXPECTED = {
    "run": ("succeeded", "2 steps succeeded"),
    "started twice": [],
    "landings": ["p-1.change"],
    "landed": _CHANGED,
    "checkout": "",
    "leftovers": [],
    "events": [
        f"p-1.{step}.{suffix}"
        for step in ("after", "change")
        for suffix in ("collector_result.json", "done", "done.notified")
    ],
    "verdicts": ["CLOSEOUT_DONE", "WAKE_BUILT"],
    "report": ["written"],
    "completions": ["p-1.after", "p-1.change"],
    "told": ["change", "after"],
    "promises": ["ship it"],
}
