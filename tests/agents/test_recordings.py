"""What the real CLIs printed, replayed under a real supervisor."""

import csv
import re

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import readable
from reconciler.agents.launch import build_launch
from reconciler.agents.status import read_status
from reconciler.process import claims
from reconciler.process.launcher import Launcher
from reconciler.tasks.model.attempt_spec import AttemptSpec
from tests.support.outside_data import shared
from tests.support.workspace import eventually

# Model-labelled, from the description of each recording. The others succeeded.
CAUSES = {
    "usage_limit": "claude/http-429 claude/usage-limit-subscription codex/http-429 codex/rate-limit-in-stream "
    "codex/usage-limit",
    "context_limit": "claude/context-limit claude/context-full-compact-off codex/context-limit gemini/context-limit",
    "authentication": "claude/http-401 codex/http-401 gemini/http-401",
    "process_gone": "claude/sigkill-group claude/sigterm gemini/sigterm",
    "outage": "claude/api-down claude/http-529 codex/http-500 codex/slow-api-down",
    "gave_up": "claude/max-output-tokens",
    "error_crash": "claude/hook-pretool-halt claude/hook-prompt-exit2 "
    "claude/max-turns claude/perm-bypass-root claude/perm-default claude/resume-unknown "
    "claude/sigint codex/sigterm",
}
# Ended before their usage was printed; or resumed, which makes Codex count the earlier run too.
WITHOUT_TOTAL = [
    "claude/sigkill-group",
    "claude/sigterm",
    "codex/context-limit",
    "codex/resume.2",
    "codex/sigterm",
    "codex/usage-limit",
    "gemini/sigterm",
]


def _replayed(folder, recordings, row):
    folder.mkdir()
    code = int(row["exit_code"])
    script = f'cat "$0"; {f"kill {code} $$" if code < 0 else f"exit {code}"}'
    command = ("sh", "-c", script, str(recordings / f"{row['case']}.jsonl"))
    brief = AttemptSpec(task="t", attempt=1, timeout_s=60, grace_s=1, agent=row["case"].split("/")[0], command=command)
    places = AttemptPaths(
        workdir=folder,
        prompt=folder / "prompt",
        log=folder / "log",
        error_log=folder / "errors",
        result=folder / "exchange/result",
        heartbeat=folder / "exchange/heartbeat",
    )
    return brief, places


def test_every_recording_gives_its_outcome_and_its_total(tmp_path):
    recordings = shared("contracts/agent-streams")
    rows = list(csv.DictReader((recordings / "index.tsv").read_text().splitlines(), delimiter="\t"))
    expected = {case: cause for cause, cases in CAUSES.items() for case in cases.split()}
    assert set(expected) < {row["case"] for row in rows}
    launcher, environment = Launcher(), {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    seen = {}
    for number, row in enumerate(rows):
        brief, places = _replayed(tmp_path / str(number), recordings, row)
        job = places.workdir / "job"
        launcher.launch(job, build_launch(brief, places, environment))
        eventually(lambda job=job: claims.probe(job).phase == "ended")
        seen[row["case"]] = read_status(brief, places, job, environment)
    launcher.close()

    assert {case: each.failure.cause for case, each in seen.items() if each.failure} == expected
    assert all(each.reported and each.message for each in seen.values() if not each.failure)
    for row in (row for row in rows if row["case"] not in WITHOUT_TOTAL):
        usage = seen[row["case"]].usage
        total = sum(int(row[column]) for column in ("fresh_input", "cache_write", "output"))
        assert ((usage.tokens, usage.cache_read) if usage else (0, 0)) == (total, int(row["cache_read"])), row["case"]
    assert seen["claude/usage-limit-subscription"].failure.resets_at == 1798228969
    assert seen["claude/resume.2"].usage.cost_usd == 0.0228
    assert {seen[f"{agent}/success"].message for agent in ("claude", "codex", "gemini")} == {"Done: wrote hello.txt."}


def test_no_event_of_a_recording_is_left_raw_in_its_transcript():
    for path in shared("contracts/agent-streams").glob("*/*.jsonl"):
        if "hook-stdin" not in path.name:
            assert not re.search(r'^\{"', readable(path.parent.name, path.read_text()), re.M), path
