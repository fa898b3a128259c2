import subprocess

from tests.support.project import git
from tests.support.workspace import RECONCILE


def test_the_demo_lands_one_change_and_blocks_the_other(tmp_path):
    demo = subprocess.run([*RECONCILE, "demo", "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stderr
    assert git(tmp_path / "demo", "diff", "--name-only", "main^", "main") == "app/greet.sh"
    assert "ops/backup.cron" in git(tmp_path / "demo", "diff", "--name-only", "main...reconcile/overnight-1.tidy-docs")
