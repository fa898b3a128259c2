import pytest


def findings(ws, code, **team):
    ws.configure(teams={"dev": {"command": ["true"], "sandbox": "strict"} | team})
    done = ws.cli("validate", code=code)
    return done.out + done.err


@pytest.mark.parametrize(
    ("team", "advice"),
    [
        ({"hosts": ["https://pypi.org/simple"]}, "write the host alone, as in pypi.org"),
        ({"hosts": [".example.org"]}, "write *.example.org"),
        ({"ports": [80]}, "below 1024"),
        ({"resources": {"memory": 100}}, "memory_mb"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused_with_advice(ws, team, advice):
    assert advice in findings(ws, 1, **team)


def test_hosts_without_strict_are_pointed_out(ws):
    assert "`hosts` has no effect" in findings(ws, 0, sandbox="auto", hosts="a.example.org, b.example.org")
    assert "all valid" in findings(ws, 0, hosts="a.example.org, b.example.org", ports=5432)


def test_readable_counts_outside_strict_only_where_it_can_show_another_repository(ws):
    assert "`readable` has no effect" in findings(ws, 0, sandbox="auto", readable=["../lib"])
    ws.configure(repositories={"lib": {"path": "../lib"}})
    assert "has no effect" not in findings(ws, 0, sandbox="auto", readable=["../lib"])


def test_an_outside_workers_team_may_list_hosts_and_is_told_what_strict_covers(ws):
    assert "holds only setup and the checks" in findings(ws, 0, agent="external")
    ws.configure(teams={"dev": {"agent": "external", "hosts": ["a.example.org"]}})
    assert ws.json("validate")["findings"] == []
