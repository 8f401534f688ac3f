"""Telling tensors apart by their bits."""

import pytest
import torch

from auditor.dynamic.measuring.outputs import each_has_same_bits, fingerprint, start_fingerprint

TYPES = [torch.bool, torch.uint8, torch.bfloat16, torch.float32, torch.float64, torch.int64, torch.complex64]


def test_each_pair_gets_its_own_answer():
    values = torch.tensor([1.0, torch.nan, 0.0])
    pairs = [
        (values, values.clone()),
        (values, torch.tensor([1.0, torch.nan, -0.0])),
        (values[:1], torch.ones(3)),
        (values[:0], torch.ones(0)),
        (torch.ones(2, dtype=torch.float16), torch.ones(2)),
    ]
    assert each_has_same_bits(pairs) == [True, False, False, True, True]
    assert each_has_same_bits([]) == []


@pytest.mark.parametrize("dtype", TYPES)
def test_a_fingerprint_changes_with_a_value_that_is_not_sampled(dtype):
    before = torch.zeros(1000, dtype=dtype)
    after = before.clone()
    after[1] = 1
    assert fingerprint([before]) == fingerprint([before.clone()]) != fingerprint([after])


@pytest.mark.parametrize("shape", [(), (0,), (3, 100)])
def test_a_fingerprint_is_of_the_values_when_it_was_started(shape):
    tensors = [torch.ones(shape), torch.arange(5)]
    expected, finish = fingerprint(tensors), start_fingerprint(tensors)
    for tensor in tensors:
        tensor.zero_()
    assert finish() == expected != fingerprint(tensors)
