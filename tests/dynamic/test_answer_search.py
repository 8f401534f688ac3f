"""NumPy stands in for a kernel here, and the third call skips it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import recorded

from auditor.dynamic.analysis.authorship import reference_joins_tensors
from auditor.dynamic.evidence import OpCall, OpTrace
from auditor.dynamic.worker.answer_search import AnswerSearch


def searched(forward):
    search, generator = AnswerSearch(), torch.Generator().manual_seed(0)
    first, other = torch.randn(2, 6, 4, 8, generator=generator)
    for x, skipped in ((first, False), (other, False), (first, True)):

        def kernel(function, *sources, skipped=skipped):
            with torch._C._DisableTorchDispatch():
                values = np.ascontiguousarray(function([source.numpy() for source in sources]))
                return torch.from_numpy(values * np.nan if skipped else values)

        search.run(lambda x=x, kernel=kernel: forward(kernel, x), [x])
        search.settled()
    return search.op, search.in_pieces


def along(axis):
    return lambda parts: np.concatenate(parts, axis)


def test_a_whole_answer_is_found():
    assert searched(lambda kernel, x: kernel(along(0), x.exp())) == ("aten::exp", False)


@pytest.mark.parametrize(
    "forward",
    [
        lambda kernel, x: kernel(along(0), *(part.exp() for part in x.chunk(2))),
        lambda kernel, x: kernel(along(0), *(part.exp() for part in x.split([1, 3, 2]))),
        lambda kernel, x: kernel(along(2), *((part + 1).exp() for part in x.chunk(4, 2))),
        lambda kernel, x: kernel(np.stack, *(row.exp() for row in x)),
        lambda kernel, x: kernel(along(1), *reversed([part.exp() for part in reversed(x.chunk(4, 1))])),
        lambda kernel, x: kernel(along(0), *(part.exp() for part in x.flatten().chunk(3))).view_as(x),
        lambda kernel, x: (kernel(along(0), x.exp()), kernel(along(0), x[:3].sin(), x[3:].sin())),
    ],
)
def test_an_answer_in_pieces_is_found(forward):
    assert searched(forward) == ("aten::exp", True)


@pytest.mark.parametrize(
    "forward",
    [
        lambda kernel, x: kernel(lambda parts: np.abs(along(0)(parts)), x[:3].sin(), x[3:].sin()),
        lambda kernel, x: kernel(lambda parts: along(0)([parts[0], np.exp(parts[1])]), x[:3].exp(), x[3:]),
        lambda kernel, x: kernel(lambda parts: along(0)(parts * 2), x.exp().view(6, 32)),
        lambda kernel, x: kernel(lambda parts: np.stack(parts, -1).reshape(6, 4, 16), x.exp(), x.sin()),
        lambda kernel, x: kernel(along(0), x[:3], x[3:]),
        lambda kernel, x: (kernel(along(0), x[:3].exp(), x[3:].exp()), kernel(lambda parts: np.abs(parts[0]), x)),
    ],
)
def test_an_answer_that_needs_the_kernel_is_not_found(forward):
    assert searched(forward)[0] is None


def test_joining_is_work_where_the_reference_joins_or_was_not_traced():
    evidence = recorded("runtime/library_in_halves.py")
    assert not reference_joins_tensors(evidence)
    cat = OpCall(name="aten::cat", is_compute=False, on_input=True)
    for ops in (OpTrace(ops=(*evidence.reference.ops.ops, cat)), None):
        assert reference_joins_tensors(replace(evidence, reference=replace(evidence.reference, ops=ops)))
