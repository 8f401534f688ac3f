"""NumPy stands in for a kernel here: it too writes a tensor's memory out of the dispatcher's sight."""

import numpy as np
import pytest
import torch

from auditor.dynamic.worker.copy_watch import CopyWatch


def only_copies(forward):
    launches = []

    def kernel(function, source, target=None):
        target = torch.empty_like(source) if target is None else target
        with torch._C._DisableTorchDispatch():
            target.numpy()[...] = function(source.numpy())
        launches.append(function)
        return target

    x = torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
    watch = CopyWatch(None, lambda: len(launches), lambda: None)
    watch.run(lambda: forward(kernel, x), [x])
    return watch.only_copies


KEPT = torch.empty(32, 32)


@pytest.mark.parametrize(
    "forward",
    [
        lambda kernel, x: kernel(np.copy, x) @ x,
        lambda kernel, x: kernel(np.copy, x @ x).relu(),
        lambda kernel, x: kernel(lambda a: a * 1 + 0, -x.relu()).exp(),
        lambda kernel, x: kernel(np.copy, kernel(np.copy, (x @ x).tanh_()) + 1),
        lambda kernel, x: kernel(np.copy, x @ x, KEPT).relu(),
        lambda kernel, x: kernel(np.copy, (x @ x).t()) + x.sum(),
    ],
)
def test_copies(forward):
    assert only_copies(forward)


def in_a_workspace(kernel, x):
    KEPT[:1].zero_()
    kernel(np.abs, x[1:], KEPT[1:])
    return KEPT @ x


def in_place(kernel, x):
    y = kernel(np.copy, x @ x)
    return kernel(np.abs, y, y)


@pytest.mark.parametrize(
    "forward",
    [
        lambda kernel, x: x @ x,
        lambda kernel, x: kernel(np.abs, x @ x),
        lambda kernel, x: kernel(np.transpose, x @ x).relu(),
        lambda kernel, x: kernel(lambda a: np.minimum(a, a.max() - 1e-3), x @ x),
        lambda kernel, x: kernel(np.copy, x) @ kernel(np.abs, x, KEPT),
        lambda kernel, x: kernel(np.copy, kernel(np.abs, x, KEPT).t().t()),
        lambda kernel, x: kernel(np.copy, x, torch.empty_strided((32, 32), (1, 32))) @ x,
        in_place,
        in_a_workspace,
    ],
)
def test_work(forward):
    assert not only_copies(forward)
