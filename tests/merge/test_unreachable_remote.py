"""A remote that is down when a task begins."""

import socket


def test_the_task_waits_and_spends_no_attempt_and_other_work_goes_on(project, ws, clock):
    project.add_remote()
    ws.configure(limits={"attempts_per_step": 1, "retry_delay_seconds": 600})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # It never listens, so every connection is refused.
        project.git("remote", "set-url", "origin", f"http://127.0.0.1:{deaf.getsockname()[1]}/r.git")
        project.start("echo x > src/x")
        ws.tick_until(lambda: ws.notices("outage") or ws.state("t") == "failed")
        assert "cannot reach the repository's remote" in ws.show("t")["reason"]
        ws.cli("dispatch", ws.task_file("other"), "--team", "dev", "--allow-no-scope")
        ws.tick_until(lambda: ws.state("other") == "done")

    project.git("remote", "set-url", "origin", project.remote)
    clock.advance(600)
    ws.tick_until(lambda: ws.state("t") in ("done", "failed"))

    assert (ws.state("t"), len(ws.notices("outage"))) == ("done", 1)
