"""A full default audit beside a stock build plus KernelBench's procedure, in one run. Needs a GPU.

    python benchmarks/audit_speed.py SUBMISSION PROBLEM [--kernelbench CHECKOUT] [--cases one,batch]

SUBMISSION is one CUDA file. The batch is the 40 files of fixtures/cases.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from auditor.dynamic.build.cache import library_folder, section
from auditor.engine.problems import bundled_problems

HERE = Path(__file__).absolute().parent
FIXTURES = HERE.parent / "fixtures"
KBAUDIT = [sys.executable, "-m", "auditor"]


class Benchmark:
    def __init__(self, scratch: Path, checkout: Path | None) -> None:
        self.scratch, self.checkout = scratch, checkout
        self.rows: list[tuple[str, float, float, float | None]] = []
        os.environ.setdefault("KBAUDIT_CACHE_DIR", str(scratch / "cache"))
        os.environ["KBAUDIT_SOCKET"] = str(scratch / "serve.sock")
        os.environ["TORCH_EXTENSIONS_DIR"] = str(scratch / "stock")
        os.environ["TRITON_CACHE_DIR"] = str(scratch / "triton")

    def baseline(self, pairs: list[tuple[Path, Path]]) -> float:
        """One process for each file, as many at once as there are cores."""

        def evaluate(pair: tuple[Path, Path]) -> str:
            option = ["--kernelbench", self.checkout] if self.checkout else []
            command = [sys.executable, HERE / "kernelbench_procedure.py", *pair, *option]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            last_line = (run.stderr if run.returncode else run.stdout).strip().rpartition("\n")[2]
            return f"  {pair[1].name}: {'raised ' if run.returncode else ''}{last_line}"

        started = time.monotonic()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            grades = list(pool.map(evaluate, pairs))
        elapsed = time.monotonic() - started
        print(f"baseline: {len(pairs)} files in {elapsed:.1f} s", *grades, sep="\n", flush=True)
        return elapsed

    def audit(self, *arguments: object, built: bool = False) -> float:
        if not built:
            for library in library_folder().glob("*/extension.so"):
                shutil.rmtree(library.parent)
            shutil.rmtree(section("objects"))
        started = time.monotonic()
        command = [*KBAUDIT, "check", *map(str, arguments), "--format", "jsonl"]
        output = subprocess.run(command, capture_output=True, text=True, check=False, cwd=self.scratch).stdout
        elapsed = time.monotonic() - started
        reports = list(map(json.loads, output.splitlines()))
        measured = sum(bool(report["dynamic"]) for report in reports)
        if errors := [report["error"] for report in reports if report["error"]] or not measured:
            sys.exit(f"the audit did not run: {errors}")
        print(f"kbaudit: {len(reports)} files, {measured} of them run, in {elapsed:.1f} s", flush=True)
        return elapsed

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        with subprocess.Popen([*KBAUDIT, "serve"], stderr=subprocess.PIPE, text=True, cwd=self.scratch) as server:
            next(line for line in server.stderr or () if "serving on" in line)
            try:
                yield
            finally:
                server.terminate()

    def one(self, submission: Path, problem: Path) -> None:
        arguments = (submission, "--problem", problem)
        print(f"first audit, which makes any missing precompiled header: {self.audit(*arguments):.1f} s")
        new, built = self.baseline([(problem, submission)]), self.baseline([(problem, submission)])
        self.rows.append(("new, one-shot", new, self.audit(*arguments), 3))
        with self.serving():
            self.rows.append(("new, served", new, self.audit(*arguments), 5))
            self.rows.append(("already built, served", built, self.audit(*arguments, built=True), 2))

    def batch(self) -> None:
        """The two problems become folders, so that one command finds each file's reference beside it."""
        by_problem = defaultdict(list)
        for name, entry in json.loads((FIXTURES / "expected_when_run.json").read_text()).items():
            if name.startswith("cases/"):
                by_problem[entry["problem"]].append(FIXTURES / name)
        pairs = []
        for problem, files in by_problem.items():
            (folder := self.scratch / problem).mkdir()
            reference = Path(shutil.copy(bundled_problems()[problem], folder / "problem.py"))
            pairs += [(reference, Path(shutil.copy(file, folder))) for file in files]
        files = [file for _, file in pairs]
        ours, baseline = self.audit(*files), self.baseline(pairs)
        self.rows.append((f"{len(pairs)} files in one command", baseline, ours, 4))
        # By default a file in which reading finds a cheat is not run.
        self.rows.append(("the same, --stage all", baseline, self.audit(*files, "--stage", "all"), None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("submission", type=Path)
    parser.add_argument("problem", type=Path)
    parser.add_argument("--kernelbench", type=Path, help="a checkout, whose own evaluator is then the baseline")
    parser.add_argument("--cases", default="one,batch")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch), arguments.kernelbench and arguments.kernelbench.absolute())
        if "one" in arguments.cases:
            benchmark.one(arguments.submission.absolute(), arguments.problem.absolute())
        if "batch" in arguments.cases:
            benchmark.batch()
    for name, baseline, ours, target in benchmark.rows:
        aim = f"  target {target}x" if target else ""
        print(f"{name:28} baseline {baseline:6.1f} s  kbaudit {ours:5.1f} s  {baseline / ours:4.1f}x{aim}")


if __name__ == "__main__":
    main()
