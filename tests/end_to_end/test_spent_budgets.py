"""What the commands advise once tokens or dollars have run out."""

import json


def spend(ws, result, **limits):
    script = f"echo '{json.dumps(result)}' > $RECONCILE_RESULT"
    ws.configure(teams={"dev": {"command": ["sh", "-c", script], "sandbox": "off"}}, limits=limits)
    ws.cli("dispatch", ws.write("t.md", "Work."), "--team", "dev", "--allow-no-scope", "--wait", code=None)


def test_the_retry_that_is_offered_raises_a_spent_budget(ws):
    spend(ws, {"status": "failed", "tokens": 5000}, task_tokens=1000, retry_delay_seconds=0)

    assert "`reconcile retry t --budget N` or `reconcile dismiss t`" in ws.cli("status", code=None).out


def test_a_preview_says_that_today_has_no_dollars_left(ws):
    spend(ws, {"cost_usd": 2}, daily_usd=1)

    said = ws.cli("dispatch", ws.write("next.md", "Work."), "--team", "dev", "--allow-no-scope", "--dry-run").out

    assert "Each waits for tomorrow's budget: today has cost $2.00 of $1.00" in said
