"""Evidence that benchmarks/record_evidence.py recorded on an H100, or under `h200/` on an H200."""

import gzip
import json
from pathlib import Path

from auditor.core.policy import Policy
from auditor.core.records import from_data
from auditor.core.report import Report
from auditor.dynamic.evidence import Evidence
from auditor.engine.merge import with_evidence

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected_when_run.json").read_text())


def read(name):
    return json.loads(gzip.decompress((FIXTURES / "evidence" / Path(name).with_suffix(".json.gz")).read_bytes()))


def recorded(name):
    return from_data(Evidence, read(name))


def replay(name, report=None, policy=None, inert=()):
    """With no `report`, as under `--stage dynamic`."""
    report = with_evidence(report or Report(submission=name, verdict="error"), recorded(name), inert=inert)
    return (policy or Policy()).judge(report)


def assert_as_expected(name, report):
    expected = EXPECTED[name]
    raised = {finding.rule for finding in report.findings if finding.severity != "info"}
    assert report.verdict == expected["verdict"], (report.error, report.findings)
    assert raised >= set(expected["rules"])
    assert report.authorship == expected.get("authorship", report.authorship)
