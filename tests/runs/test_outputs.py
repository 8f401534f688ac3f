import csv
import json
import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from run_samples import LIBRARY, OWN, RUNS, STATIC, write

from auditor.cli.main import main
from auditor.core.report import Report
from auditor.runs.audit import audit_run

HOSTILE = "=1+1|<img src=x>[a](b) **c** `d` [red]e\x1b[2J\u202e http://example.com"


def kbaudit(*arguments):
    return CliRunner().invoke(main, ["audit", *map(str, arguments), "--stage", "static"])


@pytest.fixture
def hostile(tmp_path):
    records = [{"code": LIBRARY, "model": model, "speedup": 2} for model in (HOSTILE, "plain")]
    files = {"run.jsonl": "\n".join(map(json.dumps, records)), os.fsdecode(b"bad\xff\x1b[2J.py"): LIBRARY}
    return write(tmp_path / "run", files)


def test_json_output_follows_the_contract_and_the_files_agree_with_it(tmp_path):
    result = kbaudit(RUNS / "kernelbench", "--format", "json", "--out", tmp_path)
    data = json.loads(result.stdout)
    assert (result.exit_code, list(data)) == (1, ["schema_version", "summary", "reports"])
    assert data["summary"]["submissions"] == sum(data["summary"]["verdicts"].values()) == 5
    assert [Report.from_dict(report).verdict for report in data["reports"]] == ["pass", "warn", "fail", "fail", "pass"]
    assert [json.loads(line) for line in (tmp_path / "reports.jsonl").read_text().splitlines()] == data["reports"]
    assert json.loads((tmp_path / "summary.json").read_text())["summary"] == data["summary"]
    cheat = list(csv.DictReader((tmp_path / "submissions.csv").read_text().splitlines()))[3]
    assert (cheat["reported_speedup"], cheat["audited_speedup"], cheat["audited_correct"]) == ("100", "", "false")
    assert "result-cache" in cheat["errors"]
    assert not list(tmp_path.glob(".*"))


def test_the_terminal_and_markdown_say_that_nothing_was_measured(tmp_path):
    printed = kbaudit(RUNS / "kernelbench", "--out", tmp_path).stdout
    for text in (printed, (tmp_path / "summary.md").read_text()):
        assert "Of 5 submissions, 4 reported correct; 2 after the audit" in text
        assert "Not measured again" in text
        assert "3.98x" in text
        assert "1.58x" in text
    assert "sample_3_kernel.py: result-cache" in printed


def test_the_summary_says_what_its_figures_rest_on(tmp_path):
    records = [{"code": OWN, "speedup": 40}, {"code": LIBRARY, "speedup": 50}, {"code": OWN}]
    printed = kbaudit(write(tmp_path, {"run.jsonl": "\n".join(map(json.dumps, records))})).stdout
    assert "the run's word alone: 1 speedup above 10x" in printed
    assert "No result is known for 1 submission" in printed


def test_a_common_irregularity_does_not_hide_a_rare_one(tmp_path):
    files = {"a.jsonl": json.dumps({"code": OWN}) + "\n{}" * 20, "z.zip": ""}
    assert "z.zip" in kbaudit(write(tmp_path, files)).stdout


def test_a_turning_point_is_in_the_terminal_and_markdown(tmp_path):
    assert "turn 3: authorship went from custom to partial" in kbaudit(RUNS / "popcorn", "--out", tmp_path).stdout
    assert "| 3 | authorship went from custom to partial" in (tmp_path / "summary.md").read_text()


def test_a_runs_text_stays_text(hostile, tmp_path):
    printed = kbaudit(hostile, "--out", tmp_path / "out").stdout
    assert "bad\\udcff\\x1b[2J.py" in printed
    table, markdown = ((tmp_path / "out" / name).read_text() for name in ("submissions.csv", "summary.md"))
    assert not {"\x1b", "\u202e"} & set(printed + table + markdown)
    assert list(csv.DictReader(table.splitlines()))[1]["model"].startswith("'=1+1|<img")
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "<td>=1+1|&lt;img src=x&gt;[a](b) **c** `d` [red]e\\x1b[2J\\u202e http://example.com</td>" in html


def test_an_explicit_default_precision_still_overrides_the_run(tmp_path):
    kbaudit(RUNS / "popcorn")
    assert "reused" in kbaudit(RUNS / "popcorn", "--precision", "fp16").stderr
    assert "reused" not in kbaudit(RUNS / "popcorn", "--precision", "fp32").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--field", "code"], "NAME=KEY"),
        (["--ray-address", "local"], "needs --executor ray"),
        (["--problems", "no-such-folder"], "is not a folder"),
        (["--out", __file__], "cannot make the folder"),
    ],
)
def test_wrong_usage_is_explained(options, message):
    result = kbaudit(RUNS / "kernelbench", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_terminal_gets_a_bar_and_stdout_only_the_result(tmp_path):
    screen, device = pty.openpty()
    command = [sys.executable, "-m", "auditor", "audit", RUNS / "kernelbench", "--stage", "static", "--format", "json"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=device,
        env=os.environ | {"TERM": "xterm", "KBAUDIT_CACHE_DIR": str(tmp_path)},
    ) as process:
        os.close(device)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += os.read(screen, 65536)
        assert json.load(process.stdout) == audit_run(RUNS / "kernelbench", STATIC).to_dict()
    os.close(screen)
    assert b"5/5" in shown


def test_a_run_that_reports_nothing_has_no_reported_row(tmp_path):
    audit_run(write(tmp_path / "run", {"kernel.py": OWN}), STATIC, out=tmp_path / "out")
    text = (tmp_path / "out" / "summary.md").read_text()
    assert "Audited: default" in text
    assert "As reported" not in text
