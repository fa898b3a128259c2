"""A served dashboard, a browser that stays off the network, and work for them to show."""

import contextlib
import os
import shutil
import subprocess

import pytest

_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def serve(ws, **variables):
    """The link that `reconcile serve` prints."""
    process = ws.spawn("serve", "--port", 0, env=os.environ | variables)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line.split()[-1]


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


def git(ws, *words):
    identity = ["-c", "user.name=Operator", "-c", "user.email=operator@example.com"]
    return subprocess.run(["git", *identity, *words], cwd=ws.root, check=True, capture_output=True).stdout.decode()


def make_repository(ws, files):
    """Its team `dev` runs each prompt's `$ ` lines as a shell script."""
    ws.configure(teams={"dev": {"command": ["sh", "-c", "sed -n 's/^[$] //p' | sh"], "slots": 4}})
    for name, content in files.items():
        ws.write(name, content)
    ws.write(".gitignore", "/state/\n/memory/\n/pipelines/\n/reconciler.yaml\n/trace\n")
    git(ws, "init", "-qb", "main")
    git(ws, "add", ".")
    git(ws, "commit", "-qm", "Start")


def propose(ws, name, script, title="Change it", policy="manual"):
    """Dispatch a task within src/, and let it get as far as it can without a person."""
    scope = {"paths": ["src/**"], "merge_policy": policy}
    ws.cli("dispatch", ws.task_file(name, f"# {title}\n$ {script}", allowed_resources=scope), "--team", "dev")
    ws.settle()
