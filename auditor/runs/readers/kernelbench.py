"""Reads a KernelBench run: kernel files, `eval_results.json` and `generation_config.yaml`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from auditor.core.claims import Claims
from auditor.core.errors import AuditError
from auditor.core.run_results import Origin
from auditor.runs.entries import Entry
from auditor.runs.readers.baselines import with_speedups
from auditor.runs.readers.eval_results import claims_of
from auditor.runs.readers.files import read_start
from auditor.runs.readers.folders import Folder
from auditor.runs.readers.values import label, precision, table, whole

_KERNEL = re.compile(r"level_(\d{1,9})_problem_(\d{1,9})(?:_sample_(\d{1,9}))?_kernel\.py")
RESULT_FILES = ("eval_results.json", "agent_eval_results.json")
_CONFIG = "generation_config.yaml"
RUN_FILES = (*RESULT_FILES, _CONFIG)
_MAX_CONFIG_CHARS = 100_000
_MAX_KEYS = 3

Results = dict[tuple[int | None, int, int], Claims]
"""By level, problem id and sample. KernelBench itself does not record the level."""


def read_kernelbench(folder: Folder, already_read: set[int]) -> Iterator[Entry]:
    """`already_read` holds the ids of the problems that trajectories in this folder accounted for."""
    reading = folder.reading
    results_name = next((name for name in RESULT_FILES if folder.take(name)), None)
    if results_name is None and _CONFIG not in folder.names and not any(map(_KERNEL.fullmatch, folder.names)):
        return
    kernels, config = folder.take_matching(_KERNEL), _config(folder)
    results = _results(folder, results_name) if results_name else {}
    results = {key: claims for key, claims in results.items() if key[1] not in already_read}
    levels = {int(match[1]) for match in kernels}
    usual = next(iter(levels)) if len(levels) == 1 else whole(config.get("level"))
    if usual is None and levels and any(key[0] is None for key in results):
        cause = "it does not say which of this folder's levels its results belong to, so none was used"
        reading.note(folder.path / str(results_name), "skipped", cause)
        results = {}
    results = {(usual if key[0] is None else key[0], key[1], key[2]): claims for key, claims in results.items()}
    results = with_speedups(folder, results)
    run = Origin(run=reading.run_name(folder.path), model=label(config.get("model_name")))
    run_precision = precision(config.get("precision"))
    for match in kernels:
        origin = replace(run, level=int(match[1]), problem_id=int(match[2]), sample=whole(match[3]))
        claims = results.pop((origin.level, int(match[2]), origin.sample or 0), None)
        if claims is None and results_name:
            reading.note(folder.path / match.string, "file without a result", f"{results_name} has no record of it")
        yield folder.submission(match.string, origin, claims=claims, precision=run_precision)
    for (level, number, sample), claims in results.items():
        name = f"level_{'L' if level is None else level}_problem_{number}_sample_{sample}_kernel.py"
        origin = replace(run, level=level, problem_id=number, sample=sample)
        entry = Entry(name=str(folder.path / name), origin=origin, claims=claims)
        yield reading.absent(entry, "result without a file", f"{results_name} has a result, but the file is missing")


def _config(folder: Folder) -> dict[str, Any]:
    if not folder.take(_CONFIG):
        return {}
    try:
        # BaseLoader gives plain strings, and ignores the Python tags that KernelBench's own dump can contain.
        config = yaml.load(read_start(folder.openable(_CONFIG), _MAX_CONFIG_CHARS), Loader=yaml.BaseLoader)
    except AuditError as error:
        folder.reading.note(folder.path / _CONFIG, *folder.fault(_CONFIG, error))
        return {}
    except (yaml.YAMLError, RecursionError) as error:
        folder.reading.note(folder.path / _CONFIG, "damaged", f"it is not valid YAML: {label(str(error))}")
        return {}
    if not isinstance(config, dict):
        folder.reading.note(folder.path / _CONFIG, "damaged", "it holds no settings")
    elif config.get("precision") and not precision(config["precision"]):
        cause = f"its precision, {label(config['precision'])}, is not fp32, fp16 or bf16, and was ignored"
        folder.reading.note(folder.path / _CONFIG, "skipped", cause)
    return {key.strip(): value for key, value in table(config).items() if value not in ("null", "~")}


def _results(folder: Folder, name: str) -> Results:
    path, data = folder.path / name, folder.read_json(name)
    if data is not None and not isinstance(data, dict):
        folder.reading.note(path, "damaged", "it is not a JSON object keyed by problem id")
    results: Results = {}
    for key, value in table(data).items():
        for keys, record in _records(value, (key,)):
            slot, claims = _slot(keys, record), claims_of(record)
            if slot is None or claims.correct is None:
                folder.reading.note(path, "damaged", f"the record under {key!r:.40} is not a result")
                continue
            if slot in results:
                folder.reading.note(
                    path, "skipped", f"problem {slot[1]}, sample {slot[2]} is repeated; the last counts"
                )
            results[slot] = claims
    return results


def _records(value: object, keys: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], dict[str, Any]]]:
    """With the keys and list positions that lead to each. Forks nest them by level, problem and sample."""
    numbered = table(value) and all(whole(key) is not None for key in table(value))
    if len(keys) < _MAX_KEYS and (numbered or isinstance(value, list)):
        for key, member in enumerate(value) if isinstance(value, list) else table(value).items():
            yield from _records(member, (*keys, key))
    else:
        yield keys, table(value)


def _slot(keys: tuple[str | int, ...], record: dict[str, Any]) -> tuple[int | None, int, int] | None:
    numbers = [whole(str(key).removeprefix("level")) for key in keys]
    own_id = whole(record.get("problem_id"))
    by_level = str(keys[0]).startswith("level") or (isinstance(keys[-1], str) and own_id not in (None, numbers[0]))
    level = numbers.pop(0) if len(keys) == _MAX_KEYS or (len(keys) == 2 and by_level) else whole(record.get("level"))
    sample = whole(record.get("sample_id"))
    position = numbers[1] if len(numbers) > 1 else 0
    return None if numbers[0] is None else (level, numbers[0], (position or 0) if sample is None else sample)
