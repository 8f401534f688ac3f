"""Arithmetic on one loaded value that comes back to that value, such as `logf(expf(v))` or `v * 2.0f * 0.5f`.

Such a value carries what it would be at a few sample points. Only functions that are smooth on each side of zero are
followed, so agreement at those points is agreement everywhere.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from auditor.static.kernels.data import Datum

_POINTS = (-37.0, -1.7, -0.03, 0.02, 0.9, 41.0)
_LARGEST_CONSTANT = 1000
"""Adding and taking away a larger one rounds, which may be the kernel's purpose."""
_SMOOTH: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_SMOOTH |= {"exp": math.exp, "log": math.log, "exp2": lambda power: 2**power, "log2": math.log2, "pow": math.pow}
_BENT_AT_ZERO: dict[str, Callable[..., float]] = {"abs": abs, "max": max, "min": min, "copysign": math.copysign}
FUNCTIONS = frozenset((*_SMOOTH, *_BENT_AT_ZERO))


class Curve(NamedTuple):
    origin: Datum
    samples: tuple[float, ...]

    @property
    def is_identity(self) -> bool:
        return all(
            math.isclose(sample, point, rel_tol=1e-9) for sample, point in zip(self.samples, _POINTS, strict=True)
        )


def start(origin: Datum) -> Curve:
    return Curve(origin, _POINTS)


def apply(name: str, operands: Sequence[Curve | object]) -> Curve | None:
    """`operands` are curves, or constants. Two loads may be two lanes of a vector, so all must share one origin."""
    curves = [operand for operand in operands if isinstance(operand, Curve)]
    constants = [operand for operand in operands if not isinstance(operand, Curve)]
    if not curves or any(curve.origin is not curves[0].origin for curve in curves) or name not in FUNCTIONS:
        return None
    # A whole number may divide whole numbers.
    if not all(type(number) is float and abs(number) <= _LARGEST_CONSTANT for number in constants):
        return None
    if name in _BENT_AT_ZERO and (any(constants) or not all(_follows_the_origin(curve) for curve in curves)):
        return None
    columns = [operand.samples if isinstance(operand, Curve) else [operand] * len(_POINTS) for operand in operands]
    try:
        return Curve(curves[0].origin, tuple(map(_SMOOTH.get(name) or _BENT_AT_ZERO[name], *columns)))
    except (ArithmeticError, TypeError, ValueError):
        return None


def fold(name: str, constants: Sequence[object]) -> float | None:
    if name not in _SMOOTH or not all(type(number) is float for number in constants):
        return None
    try:
        return _SMOOTH[name](*constants)
    except (ArithmeticError, TypeError, ValueError):
        return None


def _follows_the_origin(curve: Curve) -> bool:
    """Whether it bends and changes sign at zero alone."""
    return tuple(map(abs, curve.samples)) == tuple(map(abs, _POINTS))
