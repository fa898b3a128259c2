"""Validates large and hostile files, each in a process with a cap on memory and CPU time.

Run: python -m tests.benchmarks.input_limits [NAME...]
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

MEMORY_BYTES_MAX = 1024**3
CPU_SECONDS_MAX = 60
MIB = 1024 * 1024
HEAD = (
    "schema_version: 1\ntoken_budget: 1000\nblast_radius: step\nallowed_teams: [t]\ngates: [{id: g, check: 'true'}]\n"
)


def pipeline(count, more, head=HEAD):
    return head + "steps:\n" + "".join(f"  - {{id: s{n}, target_team: t, {more(n)}}}\n" for n in range(count))


def chain(count, work=lambda n: "run: [make, all]"):
    return pipeline(count, lambda n: f"depends_on: [s{n - 1}], {work(n)}" if n else "run: [make]")


def prompt(text):
    return pipeline(1, lambda n: f"allow_no_scope: true, task_desc: '{text}'")


def bomb(shape):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {shape % (f'*a{n},' * 9)}\n" for n in range(12))


CASES = {
    "1 step": lambda: chain(1),
    "10,000 steps": lambda: chain(10_000),
    "10,000 steps, one template": lambda: chain(10_000, lambda n: "task_file: t.md, allow_no_scope: true"),
    "10,000 steps, own prompts": lambda: chain(
        10_000, lambda n: f"task_desc: Fix all of the warnings in module {n} and test it, allow_no_scope: true"
    ),
    "10,000 steps, far references": lambda: chain(10_000, lambda n: f"run: [a, '{{{{ steps.s{n // 2}.summary }}}}']"),
    "10,000 steps in a cycle": lambda: pipeline(10_000, lambda n: f"run: a, depends_on: s{(n + 1) % 10_000}"),
    "10,000 steps, all wrong": lambda: pipeline(10_000, lambda n: f"run: a, depends_on: z{n}"),
    "50,000 steps": lambda: chain(50_000),
    "50,001 steps": lambda: chain(50_001),
    "9 MiB file": lambda: "#" * 9 * MIB,
    "alias bomb": lambda: bomb("[%s]"),
    "merge bomb": lambda: bomb("{<<: [%s]}"),
    "deep nesting": lambda: "[" * 7 * MIB,
    "3 million values": lambda: ("- [" + "a," * 30_000 + "]\n") * 100,
    "900,000 bad ids": lambda: pipeline(20, lambda n: "run: a, depends_on: [" + "_," * 45_000 + "]"),
    "400,000 unknown keys": lambda: pipeline(10, lambda n: "".join(f"k{key}: v, " for key in range(40_000))),
    "400,000 secrets": lambda: "# password=hunter2\n" * 400_000,
    "7 MiB of near injections": lambda: prompt("ignore all of the previous " * (7 * MIB // 27)),
    "7 MiB of negated injections": lambda: prompt("never ignore all instructions " * (7 * MIB // 30)),
    "7 MiB of combining marks": lambda: prompt("a" + "\u0301\u0316" * (7 * MIB // 4)),
    "7 MiB of near secrets": lambda: prompt("sk-" * (7 * MIB // 3)),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES_MAX, MEMORY_BYTES_MAX))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_MAX, CPU_SECONDS_MAX))


def validate_capped(root, text):
    """The exit code, the errors and what the process used."""
    (root / "pipelines").mkdir(exist_ok=True)
    (root / "reconciler.yaml").write_text("teams: {t: {command: [cat]}}\n")
    (root / "pipelines/t.md").write_text("Fix the warnings of {{ run.id }}.\n" * 3000)
    (root / "pipelines/p.yaml").write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "reconciler", "-C", root, "validate"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=cap) as process:
        errors = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), errors, usage


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            code, errors, usage = validate_capped(Path(folder), CASES[name]())
        seconds, verdict = usage.ru_utime + usage.ru_stime, errors.strip().rpartition("\n")[2][-110:] or "valid"
        print(f"{name:30} {seconds:5.1f} CPU s {usage.ru_maxrss // 1024:5} MiB  exit {code}  {verdict}", flush=True)
