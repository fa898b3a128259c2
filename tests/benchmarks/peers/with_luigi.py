"""Usage: with_luigi.py chain|fan STEPS"""

import subprocess
import sys

import luigi

shape, steps = sys.argv[1], int(sys.argv[2])


class Step(luigi.Task):
    number = luigi.IntParameter()

    def requires(self):
        return [Step(self.number - 1)] if shape == "chain" and self.number else []

    def output(self):
        return luigi.LocalTarget(f"out/{self.number}")

    def run(self):
        subprocess.run(["/bin/true"], check=True)
        self.output().open("w").close()


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)
    roots, workers = ([Step(steps - 1)], 1) if shape == "chain" else ([Step(n) for n in range(steps)], 8)
    sys.exit(not luigi.build(roots, local_scheduler=True, workers=workers, log_level="WARNING"))
