import json
import os
import subprocess
import sys

import pytest

from reconciler.engine.reconciler import Reconciler
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.promises import AddPromise
from reconciler.people.controllers.request import Actor, Role
from reconciler.store import ledger
from tests.support.real_agents import RealAgent
from tests.support.workspace import RECONCILE

SETTINGS = ".claude/settings.json"


def hook(cwd, **options):
    options = options or {"input": b'{"prompt": "hello"}'}
    done = subprocess.run([*RECONCILE, "hook", "user-prompt-submit"], cwd=cwd, capture_output=True, **options)
    assert done.returncode == 0
    return done.stdout.decode()


def test_it_shows_the_open_promises_from_the_ledger_and_nothing_when_there_are_none(ws, monkeypatch):
    assert hook(ws.root) == ""
    tricky = '배포 "{"kind":"promise","id":"9"}" 🚀'
    ws.cli("promise", "add", tricky, "--task", "t-1", "--due", "2001-01-01")
    monkeypatch.setattr(ledger, "SEGMENT_BYTES", -10_000)
    ws.cli("promise", "add", "second")
    assert list((ws / "state/ledger").iterdir())
    (ws / "memory/pending-actions.json").unlink()

    shown = hook(ws / "memory", input=b"", env=os.environ | {"LANG": "C", "PYTHONIOENCODING": "ascii"}).splitlines()

    assert shown[1].endswith(f"task t-1, OVERDUE since 2001-01-01 00:00 UTC): {tricky}")
    assert (len(shown), shown[2].endswith("): second")) == (3, True)
    for number in (1, 2):
        ws.cli("promise", "resolve", number)
    assert hook(ws.root) == ""


@pytest.mark.parametrize(("number", "left_out"), [(3, False), (120, True)])
def test_it_stays_within_claude_codes_limit(ws, number, left_out):
    with Reconciler(ws.root) as reconciler:
        for _ in range(number):
            reconciler.submit(Submission(Actor("operator", Role.USER), AddPromise("한🎉" * 2000)))

    shown = hook(ws.root)

    assert len(shown.encode("utf-16-le")) // 2 < 9900
    assert shown.startswith(f"Open promises ({number})")
    assert (f"and {number - shown.count('(by operator)')} more" in shown) == left_out


def test_it_never_blocks_a_prompt(ws, tmp_path):
    ws.cli("promise", "add", "still here")
    ws.write("reconciler.yaml", "teams: [")
    path = ws / "state/ledger.jsonl"
    path.write_bytes(path.read_bytes() + path.read_bytes().replace(b'"open"', b'"torn"'))
    silent, kept_open = os.pipe()
    assert "still here" in hook(ws.root, stdin=silent)
    os.close(silent)
    os.close(kept_open)

    path.unlink()
    os.mkfifo(path)
    assert hook(ws.root, input=b"\xff" * 1_000_000) == hook(tmp_path) == ""


def test_it_imports_nothing_heavy(ws):
    ws.cli("promise", "add", "one")
    command = [sys.executable, "-X", "importtime", *RECONCILE[1:], "hook", "user-prompt-submit"]
    done = subprocess.run(command, cwd=ws.root, input="{}", capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "zlib" in imported
    assert not imported & {"msgspec", "pydantic", "argparse", "typing", "reconciler.store"}


def test_init_adds_the_hook_once_and_keeps_the_other_settings(ws):
    theirs = {"hooks": [{"type": "command", "command": "echo 안녕"}]}
    settings = {"model": "sonnet", "hooks": {"UserPromptSubmit": [theirs], "Stop": [theirs]}}
    real = ws.write("dotfiles/claude.json", b"\xef\xbb\xbf" + json.dumps(settings, indent="\t").encode())
    real.chmod(0o600)
    (ws / ".claude").mkdir()
    (ws / SETTINGS).symlink_to(real)

    assert [SETTINGS in ws.json("init", "--hooks")["written"] for _ in range(2)] == [True, False]

    after = json.loads(real.read_text())
    (ours,) = after["hooks"]["UserPromptSubmit"].pop()["hooks"]
    assert (after, real.stat().st_mode & 0o777) == (settings, 0o600)
    assert real.read_text().startswith('{\n\t"model"')
    ws.cli("promise", "add", "from anywhere")
    assert "from anywhere" in subprocess.check_output(["sh", "-c", ours["command"]], cwd="/", input="{}", text=True)


@pytest.mark.parametrize("broken", ['{"model": }', "[]", '{"hooks": {"UserPromptSubmit": {}}}'])
def test_init_leaves_settings_that_it_cannot_understand(ws, broken):
    ws.write(SETTINGS, broken)
    assert "settings.json" in ws.cli("init", "--hooks", code=1).err
    assert (ws / SETTINGS).read_text() == broken


def test_the_real_claude_code_passes_the_promises_on_to_the_model(ws, tmp_path):
    agent = RealAgent("claude", tmp_path, [{"text": "Noted."}])
    ws.cli("init", "--hooks")
    for text in ("긴 약속 🎉" * 500, "또 긴 약속 🎉" * 400, "가" * 4000, "끝나면 배포하겠습니다"):
        ws.cli("promise", "add", text)

    events = agent.claude("What is next?", cwd=ws.root)

    assert events[-1]["result"] == "Noted."
    assert "끝나면 배포하겠습니다" in json.dumps(agent.requests, ensure_ascii=False)
