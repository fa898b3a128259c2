import asyncio
import shutil
import ssl
import subprocess
import sys

import pytest

from reconciler.engine.reconciler import Reconciler
from tests.support.temporal import Worker, free_port
from tests.support.workspace import step


def make_certificates(folder):
    """An authority, and from it a certificate for each side."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name in ("ca", "server", "client"):
        more = [] if name == "ca" else [*signed, "-addext", f"subjectAltName=DNS:{name}.test"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *files, *more], cwd=folder, check=True, capture_output=True)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_mutual_tls_and_an_api_key_come_from_each_sides_own_settings(farm, ws, make_workspace, tmp_path):
    make_certificates(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    tls = {"ca_file": "../ca.pem", "server_name": "server.test"}
    ws.configure(temporal={"address": farm.cable(context).address, "tls": tls})
    assert "is unavailable" in ws.cli("doctor", code=1).out

    tls |= {"cert_file": "../client.pem", "key_file": "../client.key"}
    own = make_workspace("worker")
    for side in (ws, own):
        side.write("keys.env", "FARM_KEY=let-me-in\n")
        temporal = {"address": farm.cables[0].address, "tls": tls, "api_key_env": "FARM_KEY"}
        side.configure(temporal=temporal, env_file="keys.env")
    farm.team(env=["FARM_*"])
    farm.workers.append(Worker(own.root, "--task-queue", farm.queue))
    ws.pipeline(step("a", '[ -z "$FARM_KEY" ]', target_team="farm"))
    ws.cli("run", "p", "--wait")

    assert own.lines() == ["a"]
    from reconciler.integrations.temporal.connection import connect

    with Reconciler(ws.root) as reconciler:
        assert asyncio.run(connect(reconciler.context)).api_key == "let-me-in"


def test_without_the_library_work_waits_and_says_what_to_install(ws, monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    ws.configure(teams={"farm": {"task_queue": "farm"}}, temporal={"address": f"127.0.0.1:{free_port()}"})
    ws.pipeline(step("a", target_team="farm"))

    ws.cli("run", "p")

    hint = "pip install '.[temporal]'"
    assert hint in ws.show("p-1.a")["reason"]
    assert hint in ws.cli("doctor", code=1).out
    assert hint in ws.cli("worker", "--task-queue", "farm", code=1).err
    ws.cli("cancel", "p-1")
    ws.settle()
    assert ws.state("p-1.a") == "cancelled"
