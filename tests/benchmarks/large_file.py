"""What a very large file in a change costs in memory."""

import subprocess
import sys

from tests.benchmarks.measuring import RECONCILE, Figure
from tests.support.project import FILES, Project
from tests.support.workspace import Workspace

MEGABYTES = 500

# Jobs outlive whoever starts them, so no `wait` reports on them. Their high-water marks are read while they run.
_MEASURER = """
import contextlib, os, re, subprocess, sys, time
from reconciler.process import linux
linux.adopt_descendants()
command, peak = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL), (0, "")
while command.poll() is None:
    for pid in linux.ProcessTree().descendants():
        with contextlib.suppress(OSError, AttributeError), open(f"/proc/{pid}/status") as status:
            name, kilobytes = re.search(r"Name:\\s(.*?)\\n.*VmHWM:\\s*(\\d+)", status.read(), re.DOTALL).groups()
            peak = max(peak, (int(kilobytes), name))
    time.sleep(0.05)
print(*peak)
sys.exit(command.returncode)
"""


def peak_of_landing(project, script):
    """The megabytes of the largest process, git included, and its name."""
    argv = [RECONCILE, "dispatch", project.task_file("t", script), "--team", "dev", "--wait"]
    done = subprocess.run([sys.executable, "-c", _MEASURER, *argv], cwd=project.root, capture_output=True, text=True)
    assert (done.returncode, project.landings()) == (0, ["t"]), done.stderr
    kilobytes, name = done.stdout.split(maxsplit=1)
    return int(kilobytes) / 1024, name.strip()


def large_file(new_folder):
    kinds = {
        "binary": (FILES, "cat /dev/zero", 200),
        "text": (FILES, "seq 999999999", 200),
        # Git reads a file whole to decide on its line endings.
        "binary, under `* text=auto`": (FILES | {".gitattributes": "* text=auto\n"}, "cat /dev/zero", 1.1 * MEGABYTES),
    }
    for kind, (files, source, limit) in kinds.items():
        project = Project(Workspace(new_folder() / "workspace"), files)
        megabytes, name = peak_of_landing(project, f"{source} | head -c {MEGABYTES}M > src/large")
        yield Figure(f"Land a {MEGABYTES} MB file: {kind}", megabytes, "MB", limit, f"the largest process is {name}")
