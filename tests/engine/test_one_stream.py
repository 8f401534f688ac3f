"""A worker gets a single work queue only where a second could make no difference."""

import pytest

from auditor.core.inputs import Submission
from auditor.core.settings import RunOptions
from auditor.engine.forms import job_for
from auditor.engine.problems import load_problem
from auditor.static.analysis import analyse

KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def double(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))

class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        double[(x.numel() // 64,)](x, out, 64)
        {last}
"""


def has_one_stream(last, **options):
    submission, problem = Submission("submission.py", KERNEL.format(last=last)), load_problem("rms_norm")
    return job_for(submission, analyse(submission, None, problem), problem, RunOptions(**options)).has_one_stream


def test_own_kernels_alone_need_one_queue():
    assert has_one_stream("return out")
    assert not has_one_stream("return out", backward=True)


@pytest.mark.parametrize(
    "last",
    [
        "torch.cuda.Stream().synchronize(); return out",
        "self.graph = torch.cuda.CUDAGraph(); return out",
        "return torch.fft.fft(out).real",
        "import somebodys_library; return somebodys_library.finish(out)",
    ],
)
def test_streams_graphs_and_libraries_keep_the_drivers_default(last):
    assert not has_one_stream(last)
