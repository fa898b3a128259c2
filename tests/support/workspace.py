"""A scratch workspace, driven through the command line."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import yaml

from reconciler.cli.main import run
from reconciler.process import claims

RECONCILE = [sys.executable, "-m", "reconciler"]


@dataclass
class Result:
    code: int
    out: str
    err: str


def eventually(condition, timeout_s=60):
    """Wait for a real process to get somewhere. The timeout only ends a failing test."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def step(name, script="true", **more):
    """A step that notes its start in `trace`, then runs a shell script."""
    return {"id": name, "target_team": "script", "run": ["sh", "-c", f"echo {name} >> trace; {script}"], **more}


def until_exists(name):
    """A piece of shell script."""
    return f"until [ -e {name} ]; do sleep 0.02; done"


class Workspace:
    def __init__(self, root):
        self.root = root
        self._processes = []
        self._settings = {"teams": {"script": {"slots": 4, "sandbox": "off"}}, "limits": {"retry_delay_seconds": 0}}
        self.configure()

    def __truediv__(self, relative):
        return self.root / relative

    def write(self, relative, content):
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        text = (
            content
            if isinstance(content, str | bytes)
            else yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
        )
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def configure(self, **sections):
        """Merge into reconciler.yaml, one level deep."""
        if "notify" in sections:
            # A test that happened to run at eight in the morning would get a digest among its messages.
            self._settings.setdefault("notify", {"digest_at": "off"})
        for name, value in sections.items():
            self._settings[name] = self._settings.get(name, {}) | value if isinstance(value, dict) else value
        self.write("reconciler.yaml", self._settings)

    def pipeline(self, *steps, name="p", **more):
        content = {
            "schema_version": 1,
            "token_budget": 100_000,
            "blast_radius": "step",
            "allowed_teams": list(self._settings["teams"]),
            "gates": [{"id": "open", "check": ["true"]}],
            "steps": list(steps),
        }
        return self.write(f"pipelines/{name}.yaml", content | more)

    def task_file(self, name, text="Do the work.", **terms):
        return self.write(f"../tasks/{name}.md", f"---\n{yaml.safe_dump(terms)}---\n{text}\n" if terms else text)

    def cli(self, *args, code=0):
        """Run a command in this process, and check its exit code unless `code` is None."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                got = run(["-C", str(self.root), *map(str, args)])
            except SystemExit as leaving:
                got = leaving.code
        assert code in (None, got), f"{args} exited {got}:\n{out.getvalue()}{err.getvalue()}"
        return Result(got, out.getvalue(), err.getvalue())

    def json(self, *args, code=0):
        return json.loads(self.cli(*args, "--json", code=code).out)

    def spawn(self, *args, **options):
        """Run a command as a process of its own."""
        options = {"cwd": self.root, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        self._processes.append(subprocess.Popen([*RECONCILE, *map(str, args)], **options))
        return self._processes[-1]

    def tick(self):
        return self.json()["actions"]

    def settle(self):
        return self.json("watch", "--until-idle")["actions"]

    def tick_until(self, condition):
        return eventually(lambda: (self.tick(), condition())[1])

    def show(self, name):
        return self.json("show", name)

    def state(self, name):
        return self.show(name)["state"]

    def step_states(self, run_id="p-1"):
        return {name: shown["state"] for name, shown in self.show(run_id)["steps"].items()}

    def notices(self, topic=None):
        return [notice for notice in self.json("inbox", "-n", 10_000)["notices"] if topic in (None, notice["topic"])]

    def lines(self, relative="trace"):
        path = self.root / relative
        return path.read_text().splitlines() if path.exists() else []

    def read_json(self, relative):
        return json.loads((self.root / relative).read_bytes())

    def events(self):
        folder = self.root / "memory/events"
        return sorted(name for name in (os.listdir(folder) if folder.exists() else ()) if name[0] != ".")

    def snapshot(self):
        """Every name, with its bytes and its time."""
        return {p: (p.lstat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in (self.root, *self.root.rglob("*"))}

    def end_processes(self):
        """End what this workspace started, and nothing else."""
        for process in self._processes:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()
        for job in (self.root / "state/jobs").glob("[!.]*"):
            if claims.probe(job).phase != "ended":
                eventually(lambda job=job: claims.kill(job) or claims.probe(job).phase == "ended")
