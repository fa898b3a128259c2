"""A scripted agent that speaks the Agent Client Protocol, without the SDK.

    python acp_agent.py SCRIPT.json HEARD.jsonl

It appends each message of the client's to HEARD.jsonl. The script has any of

    turn      its steps: {"say": text}, {"write": path}, {"run": command}, {"print": line}, {"exit": code},
              or {"wait": true}, which lasts until the turn is cancelled. It asks before it writes or runs
    answers   by method, in place of the usual: {"result": ...} or {"error": ...}
"""

import json
import subprocess
import sys
from pathlib import Path

SESSION = "session-1"
_USUAL = {
    "initialize": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}},
    "session/new": {"sessionId": SESSION},
    "session/prompt": {"stopReason": "end_turn"},
}
_OPTIONS = [
    {"optionId": f"option-{kind}", "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")
]


def _send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _update(kind, /, **fields):
    _send(method="session/update", params={"sessionId": SESSION, "update": {"sessionUpdate": kind, **fields}})


def _receive():
    """The client answers a printed line with an error, which is passed over."""
    line = next((line for line in sys.stdin if "error" not in json.loads(line)), None) or sys.exit(0)
    with open(sys.argv[2], "a") as heard:
        heard.write(line)
    return json.loads(line)


def _call(number, command, **described):
    call = {"toolCallId": f"call-{number}"}
    _update("tool_call", **call, title=command, status="pending", **described)
    asked = {"sessionId": SESSION, "toolCall": call, "options": _OPTIONS}
    _send(id=number, method="session/request_permission", params=asked)
    allowed = "allow" in _receive()["result"]["outcome"].get("optionId", "")
    worked = allowed and subprocess.call(command, shell=True, stdout=sys.stderr) == 0
    _update("tool_call_update", **call, status="completed" if worked else "failed")


def _take_turn(steps):
    """Gives the answer to the prompt, if a step decides it."""
    for number, step in enumerate(steps):
        match step:
            case {"say": text}:
                _update("agent_message_chunk", content={"type": "text", "text": text})
            case {"write": path}:
                _call(number, f"echo x >> {path}", kind="edit", locations=[{"path": str(Path(path).absolute())}])
            case {"run": command}:
                _call(number, command, kind="execute", rawInput={"command": command})
            case {"print": line}:
                print(line, flush=True)
            case {"exit": code}:
                sys.exit(code)
            case {"wait": _} if _receive()["method"] == "session/cancel":
                return {"result": {"stopReason": "cancelled"}}
    return None


def main():
    script = json.loads(Path(sys.argv[1]).read_text())
    while request := _receive():
        method, answer = request["method"], None
        if method == "session/load":
            _take_turn([{"say": "Words of an earlier turn."}])
        elif method == "session/prompt":
            answer = _take_turn(script.get("turn", ()))
        _send(id=request["id"], **(answer or script.get("answers", {}).get(method, {"result": _USUAL.get(method, {})})))


if __name__ == "__main__":
    main()
