"""A sandbox shows what is listed, and what it leaves out stays out when files are replaced outside."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from reconciler.engine.reconciler import Reconciler
from reconciler.sandbox import bubblewrap
from reconciler.sandbox.environment import allowed_environment
from reconciler.sandbox.hints import hint
from reconciler.sandbox.model import SandboxSpec
from tests.support.project import Project

SECRET = "dummy-secret"


@pytest.fixture
def project(ws):
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    return Project(ws)


@pytest.fixture
def elsewhere():
    """A folder that is neither in /tmp nor in the home folder."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def write(path, text=SECRET, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def confined(project, script, repository=".", **team):
    """The argv and the environment of a check."""
    project.team("dev", **{"sandbox": "strict"} | team)
    (clone := project.root.with_name("clone")).mkdir(exist_ok=True)
    with Reconciler(project.root) as reconciler:
        context = reconciler.context
        whose = SandboxSpec(team="dev", settings=context.settings.teams["dev"], task="t", repository=repository)
        return bubblewrap.sandboxed(context, whose, ["sh", "-c", script], clone, allowed_environment(context))


def output(project, script, **team):
    argv, env = confined(project, f"exec 2>&1; {script}", **team)
    return subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True).stdout


def test_strict_shows_a_toolchain_and_what_is_listed_and_nothing_beside_them(project, elsewhere, tmp_path, monkeypatch):
    write(elsewhere / "tool/bin/tool", '#!/bin/sh\ncat "$(dirname "$0")/../share/words"\n', 0o755)
    write(elsewhere / "tool/share/words", "toolchain\n")
    write(elsewhere / "data/rows", "listed\n")
    write(Path.home() / ".cache/ms-playwright/chromium-1200/chrome", "browser\n")
    profile = Path.home() / ".cache/ms-playwright/mcp-chrome-12/Cookies"
    hidden = [write(path) for path in (elsewhere / "tool/credentials", elsewhere / "other/a", tmp_path / "a", profile)]
    monkeypatch.setenv("PATH", f"{elsewhere}/tool/bin:/usr/bin:/bin")
    script = f"tool; cat {elsewhere}/data/rows ~/.cache/ms-playwright/chromium-*/chrome; "
    script += f"ls -d {' '.join(map(str, hidden))} /srv /mnt /etc/shadow /var/log 2>/dev/null"

    assert output(project, script, readable=[f"{elsewhere}/data"]).split() == ["toolchain", "listed", "browser"]


@pytest.mark.parametrize(("mode", "repository"), [("required", "."), ("required", "../bare.git"), ("strict", None)])
def test_no_mode_shows_the_login_in_a_remotes_address(project, mode, repository):
    project.git("clone", "-q", "--bare", ".", "../bare.git")
    folder = project.root / (repository if repository == "../bare.git" else ".git")
    project.git("--git-dir", folder, "remote", "add", "mirror", f"https://me:{SECRET}@forge.test/a.git")
    write(folder / "modules/part/config")
    script = f"grep -rs {SECRET} {folder}/; git --git-dir {folder} log --format=%s main"

    assert output(project, script, sandbox=mode, repository=repository, readable=[str(project.root)]) == "by a person\n"


def test_settings_that_hold_a_remotes_login_are_hidden(project):
    project.ws.configure(repository={"remote": f"https://me:{SECRET}@forge.test/a.git"})

    assert (
        output(project, f"cd {project.root}; cat src/b.txt; grep -rs {SECRET} .", repository=None, readable=["."])
        == "b\n"
    )


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("mode", ["required", "strict"])
def test_a_key_file_that_is_replaced_outside_stays_hidden(project, elsewhere, mode, is_link):
    keys = write(elsewhere / "keys.env", f"FORGE_TOKEN={SECRET}\n")
    if is_link:
        keys.symlink_to(keys.rename(elsewhere / "real.env"))
    write(elsewhere / "beside", "beside\n")
    project.ws.configure(env_file=str(keys))
    argv, env = confined(project, f"echo; read _; cat {elsewhere}/*", sandbox=mode, readable=[str(elsewhere)])

    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as running:
        running.stdout.readline()
        subprocess.run(["sed", "-i.old", "s/$/2/", keys], check=True)

        assert running.communicate("\n")[0] == "beside\n"


def test_an_agent_cannot_write_its_clis_settings_after_they_are_replaced_outside(project):
    folder = Path.home() / ".claude"
    settings, login = write(folder / "settings.json", "{}"), write(folder / ".credentials.json", "old")
    script = f"cat {settings} > $0/read; touch $0/held; until [ -e $0/go ]; do sleep 0.02; done; cd {folder}; "
    script += "echo planted >> settings.json; echo planted > CLAUDE.md; echo new > .credentials.json; touch projects/s"
    project.team("dev", script, agent="claude", sandbox="required", writable=[str(project.out)])
    project.ws.configure(limits={"attempts_per_step": 1})
    project.start_held("true")

    os.replace(write(folder / "draft", "{ }"), settings)
    project.release()

    assert ((project.out / "read").read_text(), settings.read_text(), login.read_text()) == ("{}", "{ }", "new\n")
    assert [(folder / name).exists() for name in ("CLAUDE.md", "projects/s")] == [False, True]


def test_a_socket_can_be_used_where_it_is_listed_and_not_among_programs(project, elsewhere, monkeypatch):
    monkeypatch.setenv("PATH", f"{elsewhere}:/usr/bin:/bin")
    connect = f"{sys.executable} -Sc \"import socket; socket.socket(socket.AF_UNIX).connect('{elsewhere}/s')\""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{elsewhere}/s")
        server.listen()

        assert "FileNotFoundError" in output(project, connect)
        assert output(project, connect, readable=[str(elsewhere)]) == ""


def test_a_test_suite_can_make_commits(project):
    write(Path.home() / ".gitconfig", f'[user]\nname = "A \\"B\\" C"\n[http]\nextraHeader = {SECRET}\n')
    script = "cd /tmp; git init -q r 2>/dev/null; cd r; git commit -q --allow-empty -m m; git log --format=%an"

    assert output(project, f"{script}; git config http.extraHeader") == 'A "B" C\n'


def test_doctor_lists_what_an_agent_sees(project, elsewhere):
    project.team("dev", sandbox="strict", readable=[str(elsewhere)], writable=[str(project.out)])

    seen = {each["path"]: each["access"] for each in project.ws.json("doctor", "--sandbox", "dev")["paths"]}

    places = ("/", "/usr", elsewhere, project.out, Path.home(), "(the task's clone)")
    assert [seen[str(place)] for place in places] == ["empty", "read", "read", "write", "private", "write"]


def test_a_failure_that_the_sandbox_caused_names_the_setting(project, elsewhere):
    data = write(elsewhere / "data")
    write(Path.home() / ".npmrc")
    argv, _ = confined(project, "true")

    def advice(text):
        return hint(text, team="dev", workdir=project.out, repository=project.root, sandboxed=True, strict=argv) or ""

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{elsewhere}/s")
        refused = advice(f'connection to server on socket "{elsewhere}/s" failed: Connection refused')
    assert f"{elsewhere}, add it to teams.dev.readable" in refused
    assert f"{data}, add it to teams.dev.readable" in advice(f"Executable doesn't exist at {data}")
    assert f"{elsewhere}, add it to teams.dev.writable" in advice(f"sh: cannot create {elsewhere}/new: nonexistent")
    assert "add ~/.npmrc to teams.dev.readable" in advice("npm error code E401")
    assert advice(f"/bin/sh: 1: {elsewhere}/absent: not found") == ""
