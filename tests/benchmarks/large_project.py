"""The next task in a project of 20,000 files with 40,000 installed ones, beside two clones and setups by hand."""

import io
import os
import shlex
import sys
import tarfile
import zipfile
from itertools import count

from tests.benchmarks.measuring import (
    RECONCILE,
    cpu_ratio,
    interleaved,
    ratio,
    timed,
    timed_with_jobs,
)
from tests.support.project import Project
from tests.support.workspace import Workspace

TRACKED, INSTALLED = 20_000, 40_000
_ABOUT_THE_WHEEL = {
    "many-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: many\nVersion: 1\n",
    "many-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "many-1.dist-info/RECORD": "",
}


def _installed_files():
    return ((f"p{n // 40}/d{n // 10 % 4}/m{n}.txt", os.urandom(1024).hex()) for n in range(INSTALLED))


def _with_pip(folder):
    """A real installer, which has nothing to resolve, download or compile."""
    with zipfile.ZipFile(path := folder / "many-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, text in (*_installed_files(), *_ABOUT_THE_WHEEL.items()):
            wheel.writestr(name, text)
    pip = [sys.executable, "-m", "pip", "--python", ".venv/bin/python", "install", "-q", "--no-index", str(path)]
    return [[sys.executable, "-m", "venv", "--without-pip", ".venv"], pip]


def _with_tar(folder):
    """No `setup` can be cheaper than this one."""
    with tarfile.open(path := folder / "many.tgz", "w:gz", compresslevel=1) as archive:
        for name, text in _installed_files():
            (member := tarfile.TarInfo(f"node_modules/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return [["tar", "-xzf", str(path)]]


def prepared(folder, installer, sandbox):
    project = Project(Workspace(folder / "workspace"), {"src/.keep": "", "pins.lock": "many==1\n"})
    for number in range(TRACKED):
        project.ws.write(f"lib/{number // 600}/{number // 20}/{number}.txt", os.urandom(1024).hex("\n", 32))
    project.ws.write(".gitignore", f"{project.read('.gitignore')}\nnode_modules/\n.venv/\n")
    project.git("add", "-A")
    project.git("-c", "gc.auto=0", "commit", "-qm", "many files")
    project.git("gc", "--quiet")
    setup = installer(project.out)
    project.team("dev", "echo new >src/$RECONCILE_TASK", sandbox=sandbox, readable=[str(project.out)])
    project.ws.configure(repository={"setup": setup, "setup_inputs": ["pins.lock"], "verify": [["true"]]})
    return project, " && ".join(map(shlex.join, setup))


def _beside_by_hand(folder, installer, sandbox):
    (project, setup), numbers = prepared(folder, installer, sandbox), count()

    def ours():
        ticket = project.task_file(f"t{next(numbers)}", "", team="dev")
        sample = timed_with_jobs([RECONCILE, "dispatch", ticket, "--wait"], root)
        timed([RECONCILE, "watch", "--until-idle"], root)  # Neither side's last removal is timed.
        return sample

    def by_hand():
        clones = [project.out / f"clone-{next(numbers)}" for _ in range(2)]
        script = "; ".join(f"git clone -q {root} {clone}; cd {clone}; {setup}" for clone in clones)
        return timed_with_jobs(["sh", "-ec", script], root)

    root = project.root
    return interleaved(2, ours=ours, by_hand=by_hand)


def large_project(new_folder):
    for name, installer, sandbox in (
        ("pip", _with_pip, "strict"),
        ("pip", _with_pip, "off"),
        ("tar", _with_tar, "strict"),
    ):
        taken = _beside_by_hand(new_folder(), installer, sandbox)
        work = f"The next task, {name}, sandbox {sandbox}"
        yield ratio(f"{work} / by hand", taken["ours"], taken["by_hand"], 0.33)
        yield cpu_ratio(f"{work}, CPU time / by hand", taken["ours"], taken["by_hand"])
