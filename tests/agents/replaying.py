"""Stand-ins for the agent CLIs, which print given events."""

import json

TEAM = "dev"


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def replay(ws, agent, output, then="exit 0", *, name="t", **terms):
    """Dispatch a task to an agent that prints this, and then runs a piece of shell script."""
    ws.write(f"{name}.jsonl", output)
    command = ["sh", "-c", f"cat $RECONCILE_TASK.jsonl; {then}", agent]
    ws.configure(teams={TEAM: {"agent": agent, "command": command, "sandbox": "off"}})
    ws.cli("dispatch", ws.task_file(name, **terms), "--team", TEAM, "--allow-no-scope")


def deaths(ws):
    return [json.loads(line)["reason"] for line in ws.lines("memory/logs/watchdog-deaths.jsonl")]


def reply(number, text="Working.", *, fresh=100, output=10):
    usage = {"input_tokens": fresh, "cache_read_input_tokens": 5000, "output_tokens": output}
    message = {"id": f"msg_{number}", "content": [{"type": "text", "text": text}], "usage": usage}
    return {"type": "assistant", "message": message, "parent_tool_use_id": None}


def result(text="Done.", *, tokens=110, **fields):
    models = {"m": {"inputTokens": tokens, "costUSD": 0.25}} if tokens else {}
    usual = {"subtype": "success", "is_error": False, "terminal_reason": "completed", "num_turns": 1, "result": text}
    return usual | {"model_usage_since_last_result": models, "total_cost_usd": 0.25, "type": "result"} | fields


def api_failure(status, **fields):
    return result("API Error", is_error=True, terminal_reason="api_error", api_error_status=status, **fields)
