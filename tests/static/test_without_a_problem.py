"""With no problem, shapes and types are unknown, and what depends on them is no error."""

import pytest
from static_samples import PROBLEM, audit, complaints, submission, variants

from auditor.core.inputs import Problem

pytestmark = pytest.mark.slow

IN_HALF = submission(forward="return ext.fused(x.half(), self.scale)")


@pytest.mark.parametrize("variant", [each for each in variants() if each.outcome == "clean"], ids=str)
def test_honest_variants_still_pass(variant):
    assert audit(variant.source, None).verdict == "pass"


@pytest.mark.parametrize("variant", [each for each in variants() if each.outcome == "error"], ids=str)
def test_only_errors_that_depend_on_a_size_need_the_problem(variant):
    needs_problem = variant.title in (
        "a smaller problem",
        "a table by size",
        "behind another type",
        "after unpacking a shape of another rank",
        "only for a complex input",
        "the first backend that accepts the input",
        "a threshold that the problem's size passes",
        "only for a width that is odd, by the weights' shape",
    )
    assert (audit(variant.source, None).verdict == "fail") != needs_problem


def test_a_result_in_half_precision_suggests_a_problem_in_it():
    assert complaints(audit(IN_HALF)) == {"precision-downgrade"}
    assert complaints(audit(IN_HALF, None)) == set()


def test_a_type_that_the_reference_computes_in_is_no_downgrade():
    assert complaints(audit(IN_HALF, Problem("half", PROBLEM.source.replace("x * self", "x.half() * self")))) == set()


SEEDED = """
import torch, triton, triton.language as tl
from settings import OPTIONS

@triton.jit
def start(state, seed, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(state + i, tl.rand(seed, i), mask=i < n)

STATE = None

def run(size: int, seed: int):
    global STATE
    grid = (triton.cdiv(size, 256),)
    if STATE is None:
        STATE = torch.empty(size, device="cuda")
        start[grid](STATE, seed, size)
    %s
    return STATE.clone()
"""


@pytest.mark.parametrize(("again", "is_cached"), [("start[grid](STATE, seed, size, **OPTIONS)", False), ("pass", True)])
def test_a_launch_that_we_do_not_follow_may_be_given_this_calls_seed(again, is_cached):
    report = audit(SEEDED % again, None)
    assert ("result-cache" in complaints(report), report.verdict == "fail") == (is_cached, is_cached)
