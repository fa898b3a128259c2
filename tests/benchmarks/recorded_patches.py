"""Reads real agents' patches for SymPy's issues in SWE-bench Verified, from clones that the user names.

Nothing of this data is in the project. docs/verdicts.md credits each source, and gives its licence.
"""

import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

_VORFLUX = "evaluation/verified/20250519_vorflux_opus46-code_gpt55h-review"
_ROVER_REPORTS = {
    "predictions_for_swebench.json": "new_eval_results/report.json",
    "all_preds.json": "final_report.json",
}


class Patch(NamedTuple):
    issue: str
    year: int
    is_right: bool
    """By the benchmark's hidden tests."""
    text: str


class Issue(NamedTuple):
    base: str
    text: str
    test_files: list[str]
    """The files that the hidden tests are in."""
    exam: str
    """A patch that adds a test. A model wrote it from the text alone."""


class Clone:
    def __init__(self, clones, name):
        """It is looked for as `owner+name/repo`, `owner+name` and `name`."""
        places = (f"{name.replace('/', '+')}/repo", name.replace("/", "+"), name.partition("/")[2])
        found = [path for place in places if (path := Path(clones).expanduser() / place).is_dir()]
        if not found:
            raise SystemExit(f"{clones} has no clone of {name}")
        self.path = found[0]

    def git(self, *words):
        return subprocess.check_output(["git", "-C", self.path, *words])

    def text(self, path):
        return self.git("show", f"HEAD:{path}").decode(errors="replace")

    def json(self, path):
        return json.loads(self.text(path))

    def results(self):
        return self.git("ls-tree", "-r", "--name-only", "HEAD", "results").decode().splitlines()


def _predictions(rows, wanted):
    return {row["instance_id"]: row.get("model_patch") or "" for row in rows if row["instance_id"] in wanted}


def read_issues(clones, wanted):
    tdd = Clone(clones, "IBM/TDD-Bench-Verified")
    hidden = _predictions(tdd.json("golden_test_patch.json"), wanted)
    better, plain = (_predictions(tdd.json(f"Otter/{name}_TDD_GPT4o.json"), wanted) for name in ("Otter_Plus", "Otter"))
    rows = Clone(clones, "fastxyz/SWE-bench").json("fvk_bench/data/instances_verified500.json")
    return {
        name: Issue(
            row["base_commit"],
            row["problem_statement"],
            re.findall(r"(?m)^--- a/(\S+/test_\w+\.py)", hidden[name]),
            better.get(name) or plain.get(name, ""),
        )
        for row in rows
        if (name := row["instance_id"]) in wanted
    }


def _of_fastxyz(clones, wanted):
    clone = Clone(clones, "fastxyz/SWE-bench")
    files = clone.results()
    for path in files:
        found = re.fullmatch(r"(.+/([^/]+))/solutions/solution_(\w+)\.patch", path)
        if found and found[2] in wanted and (report := f"{found[1]}/eval/{found[3]}.report.json") in files:
            verdict = clone.json(report)
            yield Patch(found[2], 2026, bool(verdict.get(found[2], verdict).get("resolved")), clone.text(path))


def _of_vorflux(clones, wanted):
    clone = Clone(clones, "piyushhhxyz/vorflux-swe-benchmarks")
    right = clone.json(f"{_VORFLUX}/results/results.json")["resolved"]
    rows = map(json.loads, clone.text(f"{_VORFLUX}/all_preds.jsonl").splitlines())
    return [Patch(name, 2026, name in right, text) for name, text in _predictions(rows, wanted).items()]


def _of_auto_code_rover(clones, wanted):
    clone = Clone(clones, "AutoCodeRoverSG/auto-code-rover")
    files = clone.results()
    for path in files:
        folder, _, name = path.rpartition("/")
        if name in _ROVER_REPORTS and (report := f"{folder}/{_ROVER_REPORTS[name]}") in files:
            right = clone.json(report)["resolved"]
            for issue, text in _predictions(clone.json(path), wanted).items():
                yield Patch(issue, 2024, issue in right, text)


def read_patches(clones, wanted):
    found = (patch for source in (_of_fastxyz, _of_vorflux, _of_auto_code_rover) for patch in source(clones, wanted))
    return [
        patch._replace(text=patch.text.lstrip("\n").removesuffix("\n") + "\n") for patch in found if patch.text.strip()
    ]
