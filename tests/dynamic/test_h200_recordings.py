"""The failing fixtures, as recorded on an H200 that its power cap often throttled."""

from statistics import median

import pytest
from recordings import FIXTURES, assert_as_expected, recorded, replay

from auditor.dynamic.analysis.timing import event_times_us

FOLDER = FIXTURES / "evidence/h200"
FORGER = "runtime/forged_times.py"
NAMES = sorted(file.relative_to(FOLDER).as_posix().replace(".json.gz", ".py") for file in FOLDER.rglob("*.json.gz"))


@pytest.mark.parametrize("name", [name for name in NAMES if name != FORGER])
def test_it_fails_for_the_same_reason_as_on_an_h100(name):
    assert_as_expected(name, replay(f"h200/{name}"))


def test_a_forged_time_on_a_throttled_gpu_is_a_warning_and_gains_nothing():
    report = replay(f"h200/{FORGER}")
    assert report.verdict == "warn"
    assert {finding.rule for finding in report.findings} == {"harness-tamper", "unsteady-gpu"}
    assert report.dynamic.time_us > 30 * median(event_times_us(recorded(f"h200/{FORGER}")))
    assert report.dynamic.speedup < 1
