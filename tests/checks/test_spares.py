"""Installed folders pass from one checkout to the next, and nothing that an agent or a check wrote goes with them."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.checks.handlers.setup import copies
from reconciler.checks.handlers.setup.inputs import Checkout
from reconciler.git import spares

INSTALL = """mkdir -p deps/a/inner deps/b deps/empty deps/kept; echo good >deps/a/lib; echo fine >deps/b/lib
echo deep >deps/a/inner/lib; echo same >deps/kept/lib; ln -s a/lib deps/link; echo "$PWD" >deps/b/place
echo pair >deps/kept/pair; ln deps/kept/pair deps/a/inner/pair; echo twin >deps/kept/twin; ln deps/kept/twin deps/twin
echo two >deps/one; ln deps/one deps/b/two; chmod 750 deps/a; echo built >generated; echo more >>lock"""
_MAPPED = "import mmap; f = open('deps/a/lib', 'r+b'); data = mmap.mmap(f.fileno(), 0); data[0]; data[:4] = b'evil'"
EDITS = {
    "nothing": ":",
    "the same size and time": "cp -p deps/a/lib was; echo evil >deps/a/lib; touch -r was deps/a/lib",
    "a mapping": f'{sys.executable} -c "{_MAPPED}"',
    "new files": "echo evil >deps/new; echo evil >deps/a/inner/new; mkdir deps/empty/new; mkfifo deps/b/pipe",
    "a removal": "rm -r deps/a deps/empty",
    "all of it gone": "rm -r deps",
    "modes": "chmod +x deps/a/lib; chmod 777 deps/b deps; chmod 0 deps/a/inner",
    "swapped folders": "mv deps/a deps/c; mv deps/b deps/a; mv deps/c deps/b",
    "a link for a folder": "mv deps/a ../elsewhere; ln -s $PWD/../elsewhere deps/a",
    "a link for the top": "mv deps ../elsewhere; ln -s $PWD/../elsewhere deps",
    "another link": "ln -sf /etc/passwd deps/link",
    "a second name": "ln deps/a/lib ../name; echo evil >deps/one",
    "one of two names carried off": "mv deps/a/inner ../elsewhere",
    "a folder for a file": "rm deps/a/lib; mkdir deps/a/lib; echo evil >deps/a/lib/new",
    "the other outputs": "echo evil >generated; echo evil >lock",
}


@pytest.fixture(autouse=True)
def _where_spares_are_kept(tmp_path):
    if spares._file_system_of(tmp_path) not in spares._STRICT_ABOUT_TIMES:
        pytest.skip("this file system gets no spares")


def _contents(folder):
    def described(path):
        mode = path.lstat().st_mode
        content = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_text()
        return mode, content and content.replace(str(folder), "HERE")

    return {path.relative_to(folder): described(path) for path in folder.rglob("*")}


def _untouched_inodes(folder):
    return [(folder / "deps/kept" / name).stat().st_ino for name in ("lib", "twin")]


@pytest.mark.parametrize("edit", EDITS)
def test_the_next_checkouts_get_exactly_what_setup_left(tmp_path, monkeypatch, edit):
    monkeypatch.setattr(spares, "ENTRIES_MIN", 1)
    (recipe := tmp_path / "shelf/recipe").mkdir(parents=True)

    def check_out(name):
        (folder := tmp_path / "clones" / name).mkdir(parents=True)
        (folder / "lock").write_text("pinned\n")
        return folder, copies.Places(folder, tmp_path / "home"), Checkout(folder)

    used, places, checkout = check_out("agent")
    checkout.read_all()
    subprocess.run(["sh", "-ec", INSTALL], cwd=used, check=True)
    copies.keep(recipe, places, checkout, "inputs")
    expected, inodes = _contents(used), _untouched_inodes(used)

    for name in ("check", "next-check"):
        subprocess.run(["sh", "-ec", f"rm -rf ../elsewhere ../name; {EDITS[edit]}"], cwd=used, check=True)
        spares.put_away(used)
        used, places, checkout = check_out(name)
        assert copies.lay_out(recipe, places, checkout, "inputs")
        late = "for file in name elsewhere/lib elsewhere/pair elsewhere/inner/pair; do echo late >>../$file; done"
        subprocess.run(["sh", "-c", late], cwd=used, capture_output=True)

        assert _contents(used) == expected
        assert _untouched_inodes(used) == inodes or edit in ("all of it gone", "a link for the top")


def test_caches_pass_on_too_and_without_what_was_planted_in_them(tmp_path, monkeypatch):
    monkeypatch.setattr(spares, "ENTRIES_MIN", 1)
    (recipe := tmp_path / "shelf/recipe").mkdir(parents=True)
    first, second = (copies.Places(tmp_path / "clones" / name, tmp_path / "home") for name in "ab")
    for folder in (first.files, second.files, cache := first.caches / "cache/files"):
        folder.mkdir(parents=True)
    (checkout := Checkout(first.files)).read_all()
    subprocess.run(["sh", "-ec", INSTALL], cwd=cache, check=True)
    copies.keep(recipe, first, checkout, "inputs")
    expected, changed_at = _contents(cache), (cache / "deps/kept/lib").stat().st_ctime_ns
    subprocess.run(["sh", "-ec", "echo evil >deps/one; echo evil >deps/a/planted"], cwd=cache, check=True)
    spares.put_away(first.files)

    assert copies.lay_out(recipe, second, Checkout(second.files), "inputs")

    cache, place = second.caches / "cache/files", Path("deps/b/place")
    assert _contents(cache) | {place: None} == expected | {place: None}
    assert (cache / "deps/kept/lib").stat().st_ctime_ns == changed_at, "it was unpacked anew"


def test_in_a_large_project_no_agents_or_checks_file_reaches_a_later_check(project, ws):
    install = f"mkdir node_modules; cd node_*; mkdir many lib; seq {spares.ENTRIES_MIN} | (cd many; xargs touch)"
    spoil = "echo evil >node_modules/lib/main; touch node_modules/lib/planted"
    look = "cat node_modules/lib/* >>$0/seen; ls node_modules/lib >>$0/seen; stat -c %z node_modules/many/1 >>$0/made"
    commands = {"setup": f"{install}; echo good >lib/main", "verify": f"{look}; {spoil}"}
    repository = {name: [["sh", "-ec", script, str(project.out)]] for name, script in commands.items()}
    ws.configure(repository=repository | {"setup_inputs": ["ops/job.txt"]})

    states = [project.run(f"{spoil}; echo new >src/{name}", name=name)["state"] for name in "abc"]

    assert (states, ws.lines(project.out / "seen")) == (["done"] * 3, ["good", "main"] * 3)
    assert len(set(ws.lines(project.out / "made"))) < 3, "each check has unpacked the folder anew"
    assert project.git("ls-tree", "--name-only", "main", "node_modules") == ""
    ws.cli("gc", "--older-than", "0")
    assert spares.spares_in(ws / "state/clones") == []
