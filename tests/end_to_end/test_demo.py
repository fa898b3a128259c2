import re
import subprocess

from tests.support.outside_data import CHECKOUT
from tests.support.project import git
from tests.support.workspace import RECONCILE


def timeless(text):
    return re.sub(r"[\d.]+[sm] ago|\b[0-9a-f]{10};", "", text)


def test_the_demo_answers_a_question_lands_a_proven_change_and_holds_the_others(tmp_path, broken_bwrap):
    """It needs no bubblewrap."""
    demo = subprocess.run([*RECONCILE, "demo", "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stderr
    assert "polite or casual?" in demo.stdout
    in_readme = (CHECKOUT / "README.md").read_text().partition("$ reconcile digest\n...\n")[2].partition("```")[0]
    assert "Landed" in in_readme
    assert [part for part in in_readme.split("...\n") if timeless(part) not in timeless(demo.stdout)] == []
    assert "안녕하세요" in git(tmp_path / "demo", "show", "main:app/greet.sh")
    assert git(tmp_path / "demo", "diff", "--name-only", "main^", "main") == "app/greet.sh\ntests/korean.sh"
    assert "ops/backup.cron" in git(tmp_path / "demo", "diff", "--name-only", "main...reconcile/overnight-1.tidy-docs")
