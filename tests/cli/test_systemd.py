import os
import shlex
import shutil
import subprocess
import time

import pytest

from tests.support.workspace import step


def settings_of(path):
    """Each `Section.Key` with its values."""
    found, section = {}, None
    for line in path.read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            key, _, value = line.partition("=")
            found.setdefault(f"{section}.{key}", []).append(value)
    return found


def write_units(ws, folder, *options):
    written = ws.json("systemd", "--write", folder, *options)["written"]
    return dict(zip(("tick", "timer", "path", "watch"), (settings_of(folder / name) for name in written), strict=True))


def test_the_units_have_their_limits_and_nothing_is_enabled(ws, tmp_path):
    before = ws.snapshot()
    units = write_units(ws, tmp_path / "units")

    wanted = {
        "tick": "Service.Type=oneshot Service.TimeoutStartSec=25s Service.MemoryMax=512M Service.KillMode=process "
        "Unit.StartLimitIntervalSec=0",
        "timer": "Timer.OnUnitActiveSec=30s Timer.OnBootSec=30s Timer.AccuracySec=1s Timer.Persistent=false",
        "watch": "Service.Restart=on-failure Unit.StartLimitIntervalSec=60s Unit.StartLimitBurst=3",
    }
    for unit, lines in wanted.items():
        for key, value in (line.split("=") for line in lines.split()):
            assert units[unit][key] == [value]
    assert [key for key in units["path"] if "Path." in key and "Trigger" not in key] == [
        "Path.PathChanged",
        "Path.Unit",
    ]
    assert [path.is_file() for path in (tmp_path / "units").iterdir()] == [True] * 4
    assert (ws.snapshot(), os.listdir(os.environ["HOME"])) == (before, [])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("name", ["plain", '100% my $HOME\'s "팀" %h \\ {x}'])
def test_systemd_accepts_them_and_the_tick_is_a_tick(make_workspace, tmp_path, name):
    ws = make_workspace(name)
    units = write_units(ws, tmp_path / "units", "--interval", "10")

    verify = ["systemd-analyze", "--user", "--recursive-errors=no", "verify", *(tmp_path / "units").iterdir()]
    verified = subprocess.run(verify, env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}, capture_output=True)
    assert (verified.returncode, verified.stderr) == (0, b"")

    words = shlex.split(units["tick"]["Service.ExecStart"][0])
    subprocess.run([word.replace("%%", "%").replace("$$", "$") for word in words], cwd="/", check=True)
    assert ws.json("status")["ticking"]


def test_an_idle_tick_changes_nothing_that_the_path_unit_watches(ws, tmp_path):
    ws.configure(paths={"incoming": "state"})
    ws.pipeline(step("a"))
    ws.cli("run", "p", "--wait")
    ws.settle()
    watched = write_units(ws, tmp_path / "units")["path"]["Path.PathChanged"]
    time.sleep(0.02)
    before = ws.snapshot()

    ws.tick()

    changed = [path for path, facts in ws.snapshot().items() if before.get(path) != facts]
    assert ws / "state/health.json" in changed
    assert str(ws / "memory/events") in watched
    assert not {str(each) for path in changed for each in (path, path.parent)} & set(watched)


def test_under_the_unit_each_attempt_starts_in_a_scope_of_its_own(ws, tmp_path, monkeypatch):
    """No user manager runs here, so a stand-in for systemd-run marks what it starts."""
    stand_in = ws.write(
        "../bin/systemd-run",
        '#!/bin/sh\necho "$1 $2" >> "$0.log"; shift 4; ulimit -n $((700 + $(wc -l < "$0.log"))); exec "$@"\n',
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stand_in.parent}:{os.environ['PATH']}")
    for unit in ("tick", "watch"):
        variables = write_units(ws, tmp_path / "units")[unit]["Service.Environment"]
        assert "RECONCILE_OWN_SCOPE=1" in variables
        assert str(stand_in.parent) in variables[0]
    monkeypatch.setenv("RECONCILE_OWN_SCOPE", "1")
    ws.pipeline(step("a", "ulimit -n >> trace"), step("b", "ulimit -n >> trace", depends_on=["a"]))

    ws.cli("run", "p", "--wait")

    assert ws.lines() == ["a", "702", "b", "703"]  # The gate's check had the first.
    assert set(ws.lines("../bin/systemd-run.log")) == {"--user --scope"}


def test_the_units_path_holds_nothing_that_a_reboot_removes(ws, tmp_path, monkeypatch):
    (tmp_path / "run/shell").mkdir(parents=True)
    (tmp_path / "run/shell/node").symlink_to("/usr/share")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("PATH", f"{tmp_path}/run/shell/node/bin:/run/user/7/shims:/run/current-system/sw/bin:/usr/bin")

    printed = ws.cli("systemd")

    assert "Environment=PATH=/usr/share/bin:/run/current-system/sw/bin:/usr/bin\n" in printed.out
    assert "/run/user/7/shims is left out" in printed.err


def test_only_our_own_units_are_replaced(ws, make_workspace, tmp_path):
    folder = tmp_path / "units"
    write_units(ws, folder)
    assert write_units(ws, folder, "--interval", "45s")["timer"]["Timer.OnUnitActiveSec"] == ["45s"]
    (timer,) = folder.glob("*.timer")
    write_units(make_workspace("other/workspace"), folder)
    assert len(os.listdir(folder)) == 8
    timer.write_text("mine")

    assert timer.name in ws.cli("systemd", "--write", folder, code=1).err
    assert timer.read_text() == "mine"
    assert "not a folder" in ws.cli("systemd", "--write", timer, code=1).err
    assert "1 to 120" in ws.cli("systemd", "--interval", "0", code=2).err
    assert "cannot hold" in make_workspace("a\nExecStart=x").cli("systemd", code=1).err
