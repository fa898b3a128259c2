import shutil
import subprocess
import tempfile

import pytest

from reconciler.git.repository import Repository
from reconciler.git.signing import signed_if_wanted
from reconciler.sandbox import bubblewrap


@pytest.fixture
def ssh_key(project):
    key = project.out / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    (signers := project.out / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers}
    for name, value in (settings | {"commit.gpgsign": "true"}).items():
        project.git("config", "--global", name, value)
    return key


def test_what_lands_is_signed_with_a_key_that_the_sandbox_hides(project, ws, ssh_key):
    if problem := bubblewrap.why_unavailable():
        pytest.skip(problem)
    project.team("dev", sandbox="required", writable=[str(project.out)])
    ws.configure(repository={"health_probe": ["sh", "-c", "! grep -qx x src/b.txt"]})
    elsewhere = "git init -q /tmp/r; git -C /tmp/r -c user.name=a -c user.email=b commit -qm x --allow-empty"

    project.run(f"test ! -s {ssh_key}; {elsewhere}; echo x > src/b.txt; git commit -qam x")

    assert project.git("log", "--format=%G? %s", "-2").splitlines() == ["G Revert t", "G Work on t"]


def test_without_the_key_it_waits_and_costs_no_attempt(project, ws, ssh_key, clock):
    before, away = project.tip, ssh_key.rename(project.out / "away")
    project.start("echo x > src/b.txt")
    ws.tick_until(lambda: ws.state("t") == "blocked")
    assert ("cannot be signed" in ws.show("t")["reason"], project.tip) == (True, before)

    away.rename(ssh_key)
    clock.advance(400)

    assert (project.settled()["attempt"], project.git("log", "--format=%G? %s", "-1")) == (1, "G Work on t")


@pytest.mark.skipif(not shutil.which("gpg"), reason="gpg is not installed")
def test_gpg_signs_and_a_repeated_job_gets_the_same_commit(project, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # The path of its socket must be short.
        monkeypatch.setenv("GNUPGHOME", home)
        try:
            new_key = ("--passphrase", "", "--quick-generate-key", "Operator <me@example.com>", "ed25519")
            subprocess.run(["gpg", "--batch", "--quiet", *new_key], check=True)
            project.git("config", "user.signingkey", "me@example.com")
            project.git("config", "commit.gpgsign", "yes")
            with Repository(project.root) as repository:
                tree, signatures = repository.tree_of(project.tip), []

                def make(signed):
                    signatures.append(signed)
                    return repository.commit(tree, project.tip, "Work\n", 0, signed=signed)

                (commit,) = {signed_if_wanted(repository, "t", make) for _ in range(2)}
            assert (project.git("log", "-1", "--format=%G?", commit), signatures.count(True)) == ("G", 1)
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"])
