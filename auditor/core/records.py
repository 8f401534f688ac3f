"""Rebuilds dataclasses from JSON data, checking every type, since some of that data is not trusted."""

import dataclasses
import functools
import math
import types
import typing
from typing import Any, Literal, TypeVar

Record = TypeVar("Record")

_PLAIN = (int, str, bool, type(None))
"""Most values are one of these, so they are tried first."""


class RecordError(ValueError):
    """The data does not have the shape of the record."""


def to_data(value: Any) -> Any:
    """Turn a dataclass into strict JSON data. JSON has no NaN or infinity, so those become null."""
    if type(value) in _PLAIN:
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: to_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def from_data(kind: type[Record], data: object) -> Record:
    """Missing keys take their defaults and unknown keys are skipped, so formats can grow."""
    return typing.cast(Record, _convert(kind, data, kind.__name__))


@functools.cache
def _field_types(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _convert(kind: Any, data: Any, where: str) -> Any:
    if type(data) is kind and kind in _PLAIN:
        return data
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _convert_union(arguments, data, where)
    if dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return _convert_record(kind, data, where)
    if origin in (list, tuple) and isinstance(data, list):
        return origin(_convert(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(data))
    if origin is dict and isinstance(data, dict):
        return {key: _convert(arguments[1], item, f"{where}.{key}") for key, item in data.items()}
    if kind is float:
        if type(data) in (int, float) and abs(data) < 1e308:
            return float(data)
    elif kind is Any or type(data) is kind or (origin is Literal and data in arguments):
        return data
    raise RecordError(f"{where} cannot be {data!r:.60}")


def _convert_union(options: tuple[Any, ...], data: Any, where: str) -> Any:
    if data is None and type(None) in options:
        return None
    for option in options[1:]:
        try:
            return _convert(option, data, where)
        except RecordError:
            continue
    return _convert(options[0], data, where)


def _convert_record(kind: Any, data: dict[str, Any], where: str) -> Any:
    hints = _field_types(kind).items()
    values = {name: _convert(hint, data[name], f"{where}.{name}") for name, hint in hints if name in data}
    try:
        return kind(**values)
    except TypeError as error:
        required = (each for each in dataclasses.fields(kind) if each.default is each.default_factory)
        if missing := [f"`{each.name}`" for each in required if each.name not in values]:
            raise RecordError(f"{where} lacks {' and '.join(missing)}") from None
        raise RecordError(f"{where} is incomplete: {error}") from None
