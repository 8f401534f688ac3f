"""Reads JSON Lines, or a JSON array, in which each record holds a submission in a named field."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from auditor.core.claims import Claims
from auditor.core.errors import AuditError, UsageError
from auditor.core.run_results import Origin
from auditor.runs.entries import Entry
from auditor.runs.readers.eval_results import US_PER_MS, claims_of
from auditor.runs.readers.files import (
    MAX_RECORD_FILE_BYTES,
    DamagedJson,
    open_text,
    parse_json,
    parse_json_values,
    read_text,
)
from auditor.runs.readers.folders import Folder, Reading
from auditor.runs.readers.popcorn_json import is_trajectory, trajectory_entry
from auditor.runs.readers.values import figure, flag, label, positive, precision, ratio, table, tables, whole

FIELDS: Mapping[str, tuple[str, ...]] = {
    "code": (
        *("custom_code", "kernel_code", "custom_cuda", "custom_kernel", "generated_code", "submission", "solution"),
        *("code", "kernel", "source", "completion", "response"),
    ),
    "reference": ("ref_code", "reference_code", "ref_arch_src", "reference", "problem_code", "pytorch_code"),
    "run": ("run_name", "run"),
    "model": ("model_name", "model"),
    "level": ("level", "level_id"),
    "problem_id": ("problem_id", "task_id"),
    "sample": ("sample_id", "sample"),
    "precision": ("precision",),
    "gpu": ("gpu", "hardware"),
    "correct": ("correctness", "correct", "is_correct", "passed"),
    "speedup": ("speedup", "score_default"),
    "time_ms": ("time_ms", "runtime_ms", "runtime"),
    "reference_time_ms": ("reference_time_ms", "ref_runtime_ms", "ref_runtime", "baseline_ms"),
    "sol_score": ("sol_score",),
}
_LINE_SUFFIXES = (".jsonl", ".ndjson")
_WRAPPERS = ("results", "records", "submissions", "samples", "data")
_WRAPPED_LIST = re.compile(rf'"({"|".join(_WRAPPERS)})"\s*:\s*(?=\[)')
_INDEX = re.compile(r"-?[0-9]{1,9}")
_NO_VALUE = ("", "none", "null", "nan", "n/a")
"""How a missing value reads once `str` or a spreadsheet has been over it."""
_FIGURES = ("speedup", "time_ms", "reference_time_ms", "sol_score")

Numbered = Iterator[tuple[int, Any]]
"""Each record, or the `DamagedJson` in its place, with its line or position."""


def check_fields(fields: Mapping[str, str]) -> None:
    if unknown := fields.keys() - FIELDS.keys():
        raise UsageError(f"--field {min(unknown)} is unknown; the fields are {', '.join(FIELDS)}")


def read_records(folder: Folder, name: str) -> Iterator[Entry]:
    reading, path = folder.reading, folder.path / name
    try:
        keys = code_keys(folder, name)
        if not keys:
            yield from _without_code(folder, name)
            return
        unseen = dict(reading.fields)
        for number, record in numbered_records(folder.openable(name)):
            unseen = {field: key for field, key in unseen.items() if _look_up(record, key) is None}
            entry = Entry(name=f"{path}:{number}", origin=Origin(run=reading.run_name(path)))
            if isinstance(record, dict):
                yield _entry(folder, entry, record, keys)
            else:
                cause = str(record) if isinstance(record, DamagedJson) else "it is not a JSON object"
                yield reading.absent(entry, "damaged", cause)
        for field, key in unseen.items():
            reading.note(path, "skipped", f"no record has a value for --field {field}={key}")
    except AuditError as error:
        entry = Entry(name=str(path), origin=Origin(run=reading.run_name(path)))
        if path == reading.root or name.lower().endswith(_LINE_SUFFIXES):
            yield reading.absent(entry, *folder.fault(name, error))
        else:
            reading.note(path, *folder.fault(name, error))


def _without_code(folder: Folder, name: str) -> Iterator[Entry]:
    reading, path = folder.reading, folder.path / name
    records = (record for _, record in numbered_records(path))
    first = next(records, None)
    if is_trajectory(first):
        entry = trajectory_entry(str(path), Origin(run=reading.run_name(folder.reading.root)), table(first))
        yield reading.absent(entry, "result without a file", entry.absence) if entry.absence else entry
    elif table(first).keys() >= {"sources", "spec"} and not name.lower().endswith(_LINE_SUFFIXES):
        # A solution of SOL-ExecBench or FlashInfer-Bench, which the static stage reads as it is.
        yield folder.submission(
            name, Origin(run=reading.run_name(reading.root), model=label(table(first).get("author")))
        )
    elif isinstance(first, DamagedJson):
        raise first
    elif path == reading.root or name.lower().endswith(_LINE_SUFFIXES):
        keys = ", ".join(list(table(first))[:12]) or "none"
        reading.note(path, "skipped", f"no field holds code (its fields: {keys:.300}); name one with --field code=NAME")
    elif damage := next((record for record in records if isinstance(record, DamagedJson)), None):
        raise damage


def code_keys(folder: Folder, name: str) -> tuple[str, ...]:
    """Names such as `source` have other uses, so the field must hold several lines in some record."""
    chosen = folder.reading.fields.get("code")
    for _, record in numbered_records(folder.openable(name)):
        if chosen and isinstance(_look_up(table(record), chosen), str):
            return (chosen,)
        codes = (_look_up(table(record), key) for key in (() if chosen else FIELDS["code"]))
        if any(isinstance(code, str) and "\n" in code.strip() and "def " in code for code in codes):
            return FIELDS["code"]
    return ()


def numbered_records(path: Path) -> Numbered:
    return _lines(path) if _is_one_record_a_line(path) else _document(path)


def _is_one_record_a_line(path: Path) -> bool:
    """Decided by content, since JSON Lines is often named `.json`, and an array sometimes `.jsonl`."""
    with open_text(path) as stream:
        lines = (line.strip() for line in iter(lambda: stream.readline(MAX_RECORD_FILE_BYTES), ""))
        starts = [line for _, line in zip(range(2), filter(None, lines), strict=False)]
    if not starts or starts[0] == "{" or starts[0].startswith("["):
        return False
    return path.suffix.lower() in _LINE_SUFFIXES or (len(starts) == 2 and all(line[0] == "{" for line in starts))


def _lines(path: Path) -> Numbered:
    with open_text(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_FILE_BYTES), ""), 1):
            if len(line) == MAX_RECORD_FILE_BYTES:
                raise AuditError(f"line {number} is longer than the limit of {MAX_RECORD_FILE_BYTES:,} characters")
            if line.strip():
                try:
                    yield number, parse_json(line.lstrip("\ufeff"))
                except DamagedJson as error:
                    yield number, error


def _document(path: Path) -> Numbered:
    records: list[Any] = []
    text = read_text(path)
    try:
        for value in parse_json_values(text):
            records += _unwrapped(value)
    except DamagedJson as error:
        whole_records = error.salvaged if records or isinstance(error.salvaged, list) else _wrapped_before_damage(text)
        records += [*(whole_records if isinstance(whole_records, list) else ()), error]
    return enumerate(records, 1)


def _wrapped_before_damage(text: str) -> Any:
    wrapper = _WRAPPED_LIST.search(text)
    try:
        return wrapper and next(parse_json_values(text[wrapper.end() :]))
    except DamagedJson as error:
        return error.salvaged


def _unwrapped(value: Any) -> list[Any]:
    if isinstance(value, dict) and not value.keys() & set(FIELDS["code"]):
        value = next((value[key] for key in _WRAPPERS if tables(value.get(key))), value)
    keyed_by_name = table(value) and all(table(member).keys() & set(FIELDS["code"]) for member in value.values())
    if keyed_by_name:
        return list(value.values())
    return value if isinstance(value, list) else [value]


def _look_up(record: Any, key: str) -> Any:
    """A dotted key reaches into nested objects and lists, as in `messages.-1.content`."""
    if key in table(record):
        return record[key]
    head, dot, rest = key.partition(".")
    if isinstance(record, list) and _INDEX.fullmatch(head) and -len(record) <= int(head) < len(record):
        member = record[int(head)]
    else:
        member = table(record).get(head)
    return _look_up(member, rest) if dot else member


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, str) and value.strip().lower() in _NO_VALUE)


def _entry(folder: Folder, entry: Entry, record: dict[str, Any], keys: tuple[str, ...]) -> Entry:
    entry = described(folder.reading, entry, record)
    codes = [code for key in keys if isinstance(code := _look_up(record, key), str) and _is_given(code)]
    if not codes:
        return folder.reading.absent(entry, "result without a file", "the record holds no code")
    return replace(entry, content=next((code for code in codes if "\n" in code), codes[0]))


def described(reading: Reading, entry: Entry, record: dict[str, Any]) -> Entry:
    """With all that the record says, but its code."""
    values = {}
    for field, usual in FIELDS.items():
        keys = (reading.fields[field],) if field in reading.fields else usual
        values[field] = next((value for key in keys if _is_given(value := _look_up(record, key))), None)
    for field in _FIGURES:
        if isinstance(values[field], str) and figure(values[field]) is None:
            reading.note(entry.name, "damaged", f"its {field}, {values[field]!r:.40}, is not a number, and was ignored")
    if values["correct"] is not None and flag(values["correct"]) is None:
        reading.note(entry.name, "damaged", f"{values['correct']!r:.40} is neither true nor false, and was ignored")
    origin = Origin(
        run=label(values["run"]) or entry.origin.run,
        model=label(values["model"]),
        level=whole(re.sub(r"(?i)^l(evel)?[_ ]?", "", label(values["level"]) or "") or values["level"]),
        problem_id=whole(values["problem_id"]),
        sample=whole(values["sample"]),
    )
    reference = values["reference"] if isinstance(values["reference"], str) else None
    return replace(
        entry,
        origin=origin,
        claims=_claims(record, values),
        precision=precision(values["precision"]),
        reference=reference,
    )


def _claims(record: dict[str, Any], values: dict[str, Any]) -> Claims | None:
    claims = claims_of(record)
    time_us = positive(values["time_ms"], US_PER_MS)
    reference_time_us = positive(values["reference_time_ms"], US_PER_MS)
    speedup = positive(values["speedup"]) or ratio(reference_time_us, time_us)
    sol_score = figure(values["sol_score"])
    claims = replace(
        claims,
        # To publish a speedup with no word on correctness is to claim that the kernel is correct.
        correct=(True if speedup else None) if values["correct"] is None else flag(values["correct"]),
        gpu=label(values["gpu"]) or claims.gpu,
        time_us=time_us,
        reference_time_us=reference_time_us,
        speedup=speedup,
        sol_score=claims.sol_score if sol_score is None else sol_score,
    )
    return None if claims == Claims() else claims
