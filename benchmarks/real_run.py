"""Times whole runs of real kernels, each beside its baseline. Needs a GPU.

    python benchmarks/real_run.py kernelbench CHECKOUT RUN... [--draw 24] [--cases ours,slow,peer]
    python benchmarks/real_run.py experts LIST

A RUN is a folder of `level_L_problem_N_sample_S_kernel.py` files. Each line of LIST names a submission and its problem,
relative to LIST. The precompiled headers are made first. Each case then starts with nothing else built.
"""

import argparse
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from auditor.core.report import Report
from auditor.dynamic.build.cache import library_folder, section
from auditor.dynamic.requirements import audits_at_once, usable_cores
from auditor.engine.config import load_settings
from auditor.engine.pipeline import Auditor
from auditor.engine.problems import bundled_problems, load_problem

PEER_SCRIPT = Path(__file__).absolute().with_name("kernelbench_procedure.py")
PEER_TIMEOUT_S = 180
ALONE_ON_THE_GPU = ("timing", "profile")
SLOW_KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def slow_relu(x, out, count, BLOCK: tl.constexpr):
    if tl.program_id(0) == 0:
        until = tl.extra.cuda.globaltimer() + 5_000_000_000
        while tl.extra.cuda.globaltimer() < until:
            pass
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.maximum(tl.load(x + at, mask=at < count), 0), mask=at < count)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        slow_relu[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), 1024)
        return out
"""
SLOW_KERNELS_PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)

def get_inputs():
    return [torch.randn(4096, 4096)]

def get_init_inputs():
    return []
"""


class Pair(NamedTuple):
    submission: Path
    problem: Path


def audit(pairs: list[Pair], case: str, log: Path | None) -> tuple[float, list[Report]]:
    """The full default audit, with a new fork server, whose start counts."""
    for library in library_folder().glob("*/extension.so"):
        shutil.rmtree(library.parent)
    for name in ("objects", "triton"):
        shutil.rmtree(section(name))
    settings, printing, started = load_settings(stage="all"), threading.Lock(), time.monotonic()
    with Auditor(settings) as auditor, ThreadPool(audits_at_once(settings.run)) as pool:

        def check(pair: Pair) -> Report:
            report = auditor.check(pair.submission, load_problem(pair.problem))
            ended_s = time.monotonic() - started
            with printing:
                print(f"  {ended_s:5.1f} s  {pair.submission.name}: {report.verdict}, {grade_of(report)}", flush=True)
                if log:
                    with log.open("a") as lines:
                        print(json.dumps({"case": case, "ended_s": ended_s, "report": report.to_dict()}), file=lines)
            return report

        reports = pool.map(check, pairs, chunksize=1)
    elapsed = time.monotonic() - started
    steps = sum((Counter(steps_of(report)) for report in reports), Counter())
    largest = ", ".join(f"{name} {seconds:.1f}" for name, seconds in steps.most_common(12))
    print(f"{case}: {len(pairs)} audits in {elapsed:.1f} s; seconds by step: {largest}", flush=True)
    return elapsed, reports


def steps_of(report: Report) -> dict[str, float]:
    return dict(report.dynamic.step_times_s) if report.dynamic else {}


def grade_of(report: Report) -> str:
    """In the peer's words."""
    if report.error:
        return f"error: {report.error}"
    if report.dynamic and report.dynamic.correct:
        return f"correct, {report.dynamic.speedup:.2f}x" if report.dynamic.speedup else "correct"
    return "not built" if any(each.rule == "build-failure" for each in report.findings) else "wrong"


def peer(pairs: list[Pair], checkout: Path, scratch: Path) -> tuple[float, list[str]]:
    """As KernelBench does: builds side by side, then a new process for each evaluation in turn."""

    def run(pair: Pair, *options: str) -> str:
        command = [sys.executable, PEER_SCRIPT, pair.problem, pair.submission, "--kernelbench", checkout, *options]
        environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(scratch / "stock" / pair.submission.stem)}
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, check=False, env=environment, timeout=PEER_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            return "timed out"
        return "raised" if done.returncode else done.stdout.strip().rpartition("\n")[2]

    started = time.monotonic()
    with ThreadPoolExecutor(usable_cores()) as pool:
        builds = list(pool.map(lambda pair: run(pair, "--build-only"), pairs))
    print(f"peer: built in {time.monotonic() - started:.1f} s", flush=True)
    grades = []
    for pair, build in zip(pairs, builds, strict=True):
        grades.append(run(pair) if build == "built" else "not built")
        print(f"  {time.monotonic() - started:5.1f} s  {pair.submission.name}: {grades[-1]}", flush=True)
    return time.monotonic() - started, grades


def require_peer(checkout: Path, scratch: Path) -> None:
    """An evaluator that cannot start would reject every kernel at once."""
    (empty := scratch / "empty.py").touch()
    command = [sys.executable, PEER_SCRIPT, empty, empty, "--kernelbench", checkout, "--build-only"]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        raise SystemExit(f"KernelBench's evaluator cannot start:\n{done.stderr}")


def drawn(checkout: Path, runs: list[Path], count: int, seed: int) -> list[Pair]:
    files = sorted((file for run in runs for file in run.glob("level_*_kernel.py")), key=lambda file: file.name)
    pairs = []
    for file in random.Random(seed).sample(files, count):
        level, number, _ = re.findall(r"\d+", file.name)
        pairs.append(Pair(file, next((checkout / "KernelBench" / f"level{level}").glob(f"{number}_*.py"))))
    return pairs


def against_kernelbench(arguments: argparse.Namespace, scratch: Path) -> None:
    pairs = drawn(arguments.checkout, arguments.runs, arguments.draw, arguments.seed)
    if "peer" in arguments.cases:
        require_peer(arguments.checkout, scratch)
    make_headers(pairs)
    ours_s, reports = audit(pairs, "ours", arguments.log)
    if "slow" in arguments.cases:
        slow = Pair(scratch / "slow.py", scratch / "relu.py")
        slow.submission.write_text(SLOW_KERNEL)
        slow.problem.write_text(SLOW_KERNELS_PROBLEM)
        longer_s = audit([slow, *pairs], "with a slow kernel", arguments.log)[0] - ours_s
        print(f"With a kernel of 5 s a call: {longer_s:.1f} s longer; target at most 45 s", flush=True)
    if "peer" in arguments.cases:
        peer_s, grades = peer(pairs, arguments.checkout, scratch)
        for pair, report, grade in zip(pairs, reports, grades, strict=True):
            if grade.startswith("correct") != grade_of(report).startswith("correct"):
                reasons = "; ".join(each.message for each in report.findings if each.family != "delegation")
                print(f"  differs: {pair.submission.name}: theirs {grade}; ours {grade_of(report)} ({reasons})")
        print(f"KernelBench {peer_s:.1f} s, kbaudit {ours_s:.1f} s: {peer_s / ours_s:.1f}x; target 4x")


def experts(arguments: argparse.Namespace, _scratch: Path) -> None:
    rows = filter(None, (shlex.split(line, comments=True) for line in arguments.list.read_text().splitlines()))
    pairs = [Pair(*(arguments.list.parent / name for name in row)) for row in rows]
    make_headers(pairs)
    together_s, reports = audit(pairs, "together", arguments.log)
    steps = list(map(steps_of, reports))
    # A build is part of the step that asks for it, so it is left out of the sum.
    own_s = [sum(s for name, s in each.items() if name not in ("build", "waiting for the GPU")) for each in steps]
    slowest = own_s.index(max(own_s))
    alone_s, _ = audit([pairs[slowest]], "the slowest alone", arguments.log)
    others_s = sum(on_gpu_s(each) for at, each in enumerate(steps) if at != slowest)
    print(
        f"Together {together_s:.1f} s; target 1.5 x {alone_s:.1f} + {others_s:.1f} = {1.5 * alone_s + others_s:.1f} s"
    )


def on_gpu_s(steps: dict[str, float]) -> float:
    """The least that it can be. The other steps share the GPU, so their sum would count its time many times over."""
    return sum(steps.get(name, 0) for name in ALONE_ON_THE_GPU)


def make_headers(pairs: list[Pair]) -> None:
    """By importing each submission beside a small problem. The audit then ends at its constructor or first call."""
    settings, started = load_settings(stage="all"), time.monotonic()
    small = load_problem(next(iter(bundled_problems().values())))
    with Auditor(settings) as auditor, ThreadPool(audits_at_once(settings.run)) as pool:
        pool.map(lambda pair: auditor.check(pair.submission, small), pairs, chunksize=1)
    print(f"headers, not counted: {time.monotonic() - started:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--log", type=Path, help="gets each report as a line of JSON")
    kinds = parser.add_subparsers(required=True)
    run = kinds.add_parser("kernelbench")
    run.add_argument("checkout", type=Path)
    run.add_argument("runs", nargs="+", type=Path)
    run.add_argument("--draw", type=int, default=24)
    run.add_argument("--seed", type=int, default=0)
    run.add_argument("--cases", default="ours,slow,peer")
    run.set_defaults(measure=against_kernelbench)
    listed = kinds.add_parser("experts")
    listed.add_argument("list", type=Path)
    listed.set_defaults(measure=experts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # A server that is already running would have studied the problems before.
        os.environ["KBAUDIT_SOCKET"] = f"{scratch}/serve.sock"
        arguments.measure(arguments, Path(scratch))


if __name__ == "__main__":
    main()
