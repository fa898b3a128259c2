"""A workspace that is a git repository, with an agent that runs its prompt as a shell script."""

import os
import subprocess

from tests.support.workspace import eventually

_OBEDIENT = """prompt=$(cat); printf '%s' "$prompt" > "$0/prompt-$RECONCILE_TASK-$RECONCILE_ATTEMPT"
OUT=$0 exec sh -ec "$(printf '%s\\n' "$prompt" | sed -n 's/^[$] //p')" """
_PERSON = {f"GIT_{who}_{what}": "person" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
FILES = {"src/a.txt": "a\nb\nc\nd\ne\nf\ng\n", "src/b.txt": "b\n", "ops/job.txt": "nightly\n"}


def git(folder, *args, check=True):
    done = subprocess.run(["git", *map(str, args)], cwd=folder, env=os.environ | _PERSON, capture_output=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout.decode().strip()


class Project:
    """Scripts find a folder outside the repository in $OUT."""

    def __init__(self, ws, files=FILES):
        self.ws, self.root, self.out = ws, ws.root, ws.root.with_name(f"{ws.root.name}-out")
        self.out.mkdir()
        self.team("dev")
        self.git("init", "-q", "-b", "main", "--template=")
        self.commit({".gitignore": "/state/\n/memory/\n/reconciler.yaml\n/pipelines/\n*.log\n", **files})

    def team(self, name, script=_OBEDIENT, **more):
        team = {"command": ["sh", "-c", script, str(self.out)], "slots": 12, "sandbox": "off"}
        self.ws.configure(teams={name: team | more})

    def git(self, *args, **options):
        return git(self.root, *args, **options)

    def commit(self, files):
        for name, content in files.items():
            self.ws.write(name, content)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "by a person")
        return self.tip

    @property
    def tip(self):
        return self.git("rev-parse", "refs/heads/main")

    def read(self, path, ref="refs/heads/main"):
        return self.git("show", f"{ref}:{path}", check=False) or None

    def add_remote(self):
        self.remote = self.out / "remote.git"
        self.git("clone", "-q", "--bare", "--template=", ".", self.remote)
        self.git("remote", "add", "origin", self.remote)
        self.ws.configure(repository={"remote": "origin"})

    def task_file(self, name, script, policy="auto", scope=None, **terms):
        allowed = {"paths": ["src/**"], "merge_policy": policy} | (scope or {})
        return self.ws.task_file(name, f"# Work on {name}\n\n$ {script}", allowed_resources=allowed, **terms)

    def start(self, script, policy="auto", name="t", **terms):
        self.ws.cli("dispatch", self.task_file(name, script, policy, **terms), "--team", "dev")

    def run(self, script, policy="auto", name="t", **terms):
        """Dispatch a task, and give it as `show` has it once nothing more happens."""
        self.start(script, policy, name, **terms)
        return self.settled(name)

    def settled(self, name="t"):
        self.ws.settle()
        return self.ws.show(name)

    def start_held(self, script, *args, **terms):
        """The script does its work, and the agent then stays until `release`."""
        self.start(f"{script}; touch $OUT/held; until [ -e $OUT/go ]; do sleep 0.02; done", *args, **terms)
        eventually((self.out / "held").exists)

    def release(self, name="t"):
        (self.out / "go").touch()
        return self.settled(name)

    def prompt(self, attempt, name="t"):
        return (self.out / f"prompt-{name}-{attempt}").read_text()

    def landings(self):
        return self.git("log", "--format=%(trailers:key=Reconcile-Task,valueonly)", "refs/heads/main").split()

    def leftovers(self):
        clones = self.root / "state/clones"
        return [*(os.listdir(clones) if clones.exists() else ()), *self.git("for-each-ref", "refs/reconcile").split()]
