"""What outside workers do."""

import json


def dispatch(ws, team, name="t", **terms):
    ws.cli("dispatch", ws.task_file(name, **terms), "--team", team, "--allow-no-scope")
    ws.tick_until(lambda: ws.state(name) != "starting")


def report(ws, name="t", **content):
    return ws.write(f"memory/events/{name}.result.json", json.dumps({"status": "ok"} | content))


def collected(ws, name="t"):
    return ws.read_json(f"memory/events/{name}.collector_result.json")


def files_in(ws, folder):
    return sorted(path.name for path in (ws / folder).glob("[!.]*"))
