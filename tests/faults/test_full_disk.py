"""A real disk that is really full: a small tmpfs, which bubblewrap can mount without root."""

import json
import os
import shlex
import subprocess

import pytest

from reconciler.engine.reconciler import Reconciler
from reconciler.errors import describe_error
from reconciler.git.command import failure
from reconciler.sandbox.bubblewrap import why_unavailable
from reconciler.store.disk import ran_out_of_room
from tests.support.workspace import RECONCILE

pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason="bubblewrap does not work here")


def on_a_disk_of(megabytes, folder, settings, script):
    """Run a shell script in a new repository and workspace there. Gives what it printed."""
    start = f"""reconcile() {{ {shlex.join(RECONCILE)} "$@"; }}
git init -qb main . && printf 'deps/\\n*.md\\nreconciler.yaml\\nmemory/\\n' >.gitignore && git add . &&
git -c user.name=me -c user.email=me commit -qm Start
echo {shlex.quote(json.dumps(settings))} >reconciler.yaml
"""
    mount = ["--dev-bind", "/", "/", "--proc", "/proc", "--unshare-pid", "--size", str(megabytes << 20), "--tmpfs"]
    done = subprocess.run(
        ["bwrap", "--die-with-parent", *mount, folder, "--chdir", folder, "sh", "-ec", start + script],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def settings(agent, **repository):
    team = {"command": ["sh", "-c", agent], "slots": 6, "sandbox": "off"}
    scope = {"default_resources": {"paths": ["**"]}, "merge_policy": "auto"}
    return {
        "teams": {"dev": team},
        "repository": scope | repository,
        "limits": {"retry_delay_seconds": 0, "task_tokens": 9000},
    }


def test_pause_cancel_and_gc_work_with_no_space_left(tmp_path):
    script = """echo Wait. >t.md; reconcile dispatch t.md
fill() { cat /dev/zero >>filler 2>/dev/null || true; }
for _ in $(seq 8); do fill; reconcile pause; reconcile resume; done
fill; reconcile gc --older-than 0
fill; reconcile cancel t
rm filler; reconcile watch --until-idle; reconcile show t --json
"""
    printed = on_a_disk_of(40, tmp_path, settings("sleep 200"), script)

    assert '"state": "cancelled"' in printed


def test_tickets_that_fit_one_after_another_all_land(tmp_path):
    install = [["sh", "-c", "mkdir deps && head -c 20M /dev/zero >deps/all"]]
    script = """mkdir tickets; for n in 1 2 3 4 5 6; do echo Work. >tickets/t$n.md; done
reconcile dispatch tickets --wait >&2; git ls-files
"""
    repository = {"setup": install, "verify": [["test", "-s", "deps/all"]]}
    printed = on_a_disk_of(100, tmp_path, settings("touch $RECONCILE_TASK", **repository), script)

    assert printed.split() == [".gitignore", *(f"t{number}" for number in range(1, 7))]


@pytest.mark.parametrize(
    ("command", "errors", "is_the_disks"),
    [
        ("checkout-index", b"error: unable to write file .gitignore", True),
        ("update-index", b"fatal: Unable to write new index file", True),
        ("write-tree", b"fatal: sha1 file 'index.lock' write error. Out of diskspace", True),
        ("read-tree", b"fatal: failed to unpack tree object", False),
    ],
)
def test_gits_own_words_for_a_full_disk_count_though_another_job_has_made_some_room(ws, command, errors, is_the_disks):
    disk = os.statvfs(ws.root)
    free_mb = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize >> 20
    ws.configure(limits={"min_free_disk_mb": free_mb // 3})
    with Reconciler(ws.root) as reconciler:
        assert ran_out_of_room(reconciler.context, describe_error(failure(command, 128, errors))) == is_the_disks
