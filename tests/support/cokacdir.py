"""A stand-in for cokacdir's command line, as its source describes it on either side of 0.8.1.

Run as a script, `cokacdir.py HOME ARG...`, it keeps its state in HOME. No bot runs: a test moves the schedules on.
"""

import fcntl
import json
import os
import re
import signal
import sys
from itertools import pairwise

KEY = "5f3a9c1e7b2d4086"
CHAT = 1000
OLD, NEW = "0.6.41", "0.8.14"


def _save(path, content):
    with open(f"{path}.draft", "w") as file:
        json.dump(content, file)
    os.replace(f"{path}.draft", path)


def _load(path):
    with open(path) as file:
        return json.load(file)


class Server:
    """The test's side."""

    def __init__(self, home):
        self.home = str(home)

    def install(self, ws, version=NEW, **team):
        os.makedirs(self.home)
        _save(f"{self.home}/settings", {"version": version})
        key_file = ws.write("../bot.key", KEY + "\n")
        key_file.chmod(0o600)
        self.command = [sys.executable, "-S", "-I", __file__, self.home]
        bot = {"agent": "cokacdir", "command": self.command, "chat_id": CHAT, "key_file": str(key_file)}
        self.team = bot | team
        ws.configure(teams={"bot": self.team})
        return self

    def misbehave(self, **how):
        """`broken`: a flag that fails. `dies_after`: a flag after whose work its caller is killed."""
        _save(f"{self.home}/settings", {"version": _load(f"{self.home}/settings")["version"]} | how)

    def calls(self, flag):
        if not os.path.exists(f"{self.home}/calls"):
            return []
        with open(f"{self.home}/calls") as file:
            return [argv for argv in map(json.loads, file) if argv[0] == flag]

    def schedules(self):
        names = sorted(name for name in os.listdir(self.home) if name.endswith(".json"))
        return [_load(f"{self.home}/{name}") for name in names]

    def add(self, prompt="", state="waiting", key=KEY, chat=CHAT):
        number = len(self.calls("--cron")) * 256 + len(self.schedules())
        schedule = {"id": f"{0x0A000000 + number:08X}", "prompt": prompt, "state": state, "key": key, "chat": chat}
        _save(f"{self.home}/{schedule['id']}.json", schedule)
        return schedule["id"]

    def move(self, state, status="ok"):
        """The newest schedule starts `running`, or is `finished`."""
        assert self.schedules()[-1]["state"] != "dropped", "its prompt does not fit a message, so it never runs"
        schedule = self.schedules()[-1] | {"state": state, "status": status}
        _save(f"{self.home}/{schedule['id']}.json", schedule)
        return schedule["id"]


def _fail(message, code=1):
    print(json.dumps({"status": "error", "message": message}), file=sys.stderr)
    sys.exit(code)


def _key(options, old):
    if "--key" in options:
        return options["--key"]
    if old or "--key-file" not in options:
        _fail("missing --key", 0 if old else 2)
    if os.lstat(options["--key-file"]).st_mode & 0o077:
        print("the key file is badly protected", file=sys.stderr)
        sys.exit(2)
    with open(options["--key-file"]) as file:
        return file.read().strip()


def _answer(server, argv, old):
    options = dict(pairwise(argv))
    flag, subject, key, chat = argv[0], argv[1], _key(options, old), int(options["--chat"])
    own = {found["id"]: found for found in server.schedules() if (found["key"], found["chat"]) == (key, chat)}
    state = own.get(subject, {}).get("state")
    if flag == "--sendfile":
        return {"path": subject} if os.path.isfile(subject) else _fail("no such file")
    if flag == "--cron":
        if subject.startswith("--"):
            _fail("missing prompt", 0 if old else 2)
        if not re.fullmatch(r"[1-9]\d*[mhd]|[\d-]{10} [\d:]{8}", options["--at"]):
            _fail("invalid --at")
        # The server posts a clock and the prompt as one message, and drops the schedule if Telegram refuses that.
        fate = "waiting" if len(f"⏰ {subject}".encode("utf-16-le")) <= 2 * 4096 else "dropped"
        return {"id": server.add(subject, fate, key=key, chat=chat), "prompt": subject, "hint": f"use --key {key}"}
    if flag == "--cron-list":
        return {"schedules": [{"id": s["id"], "prompt": s["prompt"]} for s in own.values() if s["state"] == "waiting"]}
    if flag == "--cron-remove" and state == "waiting":
        _save(f"{server.home}/{subject}.json", own[subject] | {"state": "removed"})
        return {"id": subject}
    if flag == "--cron-history" and state == "waiting":
        return {"id": subject, "count": 0, "history": []}
    if flag == "--cron-history" and state == "finished":
        run = {"schedule_id": subject, "chat_id": chat, "status": own[subject].get("status", "ok")}
        return {"id": subject, "count": 1, "history": [run | {"response": f"Finished. {key}", "duration_ms": 60_000}]}
    return _fail(f"schedule not found or access denied: {subject}")


def main(home, *argv):
    server, settings = Server(home), _load(f"{home}/settings")
    old = settings["version"] == OLD
    # Calls take turns, or two at once would give their schedules the same id. The lock lasts until the process ends.
    fcntl.flock(os.open(home, os.O_RDONLY), fcntl.LOCK_EX)
    with open(f"{home}/calls", "a") as file:
        file.write(json.dumps(argv) + "\n")
    if argv[0] == "--version":
        return print(f"cokacdir {settings['version']}")
    known = ("--sendfile", "--cron", "--cron-list", "--cron-remove", "--cron-history")
    if argv[0] not in known or argv[0] == settings.get("broken"):
        print(f"Unknown option: {' '.join(argv)}", file=sys.stderr)
        sys.exit(0 if old else 2)
    answer = _answer(server, argv, old)
    if argv[0] == settings.get("dies_after"):
        if settings.get("starts_at_once"):
            server.move("running")
        os.kill(os.getppid(), signal.SIGKILL)
    return print(json.dumps({"status": "ok"} | answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
