import dataclasses
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from auditor.api import Options
from auditor.cli.main import main
from auditor.core.errors import UsageError
from auditor.core.settings import RunOptions, Settings
from auditor.engine.config import OPTIONS, find_config, load_settings

PERMISSIVE = '[tool.kbaudit]\npolicy = "permissive"\n'


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_defaults():
    assert load_settings() == Settings()


def test_options_override_the_file(tmp_path):
    config = write(tmp_path / "k.toml", 'stage = "static"\ntimed-calls = 9\nbuild_timeout = 30\nenergy = true\ngpu = 1')
    settings = load_settings(config, stage="all", timed_calls=None, energy=False)
    assert settings == Settings(stage="all", run=RunOptions(timed_calls=9, build_timeout_s=30.0, gpu_index=1))


def test_paths_are_relative_to_the_file(tmp_path):
    write(tmp_path / "ci/lenient.toml", 'extends = "permissive"')
    config = write(tmp_path / "ci/k.toml", 'policy = "lenient.toml"\nproblem = "p.py"\nproblems = "/data"')
    settings = load_settings(config)
    assert settings.policy.extends == "permissive"
    assert (Path(settings.problem), settings.problems) == (tmp_path / "ci/p.py", "/data")


def test_a_policy_can_be_written_in_place(tmp_path):
    config = write(tmp_path / "pyproject.toml", '[tool.kbaudit.policy]\nextends = "strict"\nallowed_ops = ["relu"]')
    policy = load_settings(config, min_own_share=0.25).policy
    assert (policy.extends, policy.allowed_ops, policy.min_own_share) == ("strict", ("relu",), 0.25)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    (tmp_path / "k.toml").write_text("trials = 3\r\n", encoding=encoding)
    assert load_settings(tmp_path / "k.toml").run.trials == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('polcy = "strict"', "did you mean 'policy'"),
        ('stage = "gpu"', "one of auto, static, dynamic, all"),
        ("trials = true", "a whole number"),
        ("trials = 0", "between 1 and"),
        ("timeout = nan", "a number"),
        ("min_own_share = 50", "between 0 and 1"),
        ("policy = 3", "policy cannot be 3"),
        ('policy = "lax"', "neither a policy"),
        ("timed-calls = 9\ntimed_calls = 8", "twice"),
        ("version = 2", "version 2"),
        ("[tool.ruff]", "no \\[tool.kbaudit\\]"),
        ("stage = ", "not valid TOML"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=f"k.toml.*{cause}"):
        load_settings(write(tmp_path / "k.toml", text))


def test_flags_keys_and_keywords_are_the_same_options():
    flags = {parameter.opts[0][2:].replace("-", "_") for parameter in main.get_command(None, "mcp").params}
    assert flags - {"config"} == set(OPTIONS) == {*Options.__annotations__, "problem"}
    assert len(OPTIONS) == len(dataclasses.fields(Settings)) + len(dataclasses.fields(RunOptions))


@pytest.fixture
def policy_used(tmp_path, monkeypatch):
    def run(cwd, submission, *flags):
        write(tmp_path / submission, "x = 1\n")
        monkeypatch.chdir(tmp_path / cwd)
        result = CliRunner().invoke(main, ["check", str(tmp_path / submission), "--format", "jsonl", *flags])
        return json.loads(result.stdout)["policy"], result.stderr

    return run


def test_the_project_file_is_found_from_below(tmp_path, policy_used):
    write(tmp_path / "pyproject.toml", PERMISSIVE)
    write(tmp_path / "sub/pyproject.toml", "broken, and not about us")
    policy, notices = policy_used("sub", "runs/k.py")
    assert policy == "permissive"
    assert f"settings from {tmp_path / 'pyproject.toml'}" in notices
    assert policy_used("sub", "runs/k.py", "--no-config")[0] == "default"
    assert policy_used("sub", "runs/k.py", "--policy", "strict")[0] == "strict"


@pytest.mark.parametrize("cwd", [".", "work"])
def test_a_file_beside_the_submission_counts_only_when_named(tmp_path, policy_used, cwd):
    config = write(tmp_path / "work/pyproject.toml", PERMISSIVE)
    policy, notices = policy_used(cwd, "work/k.py")
    assert policy == "default"
    assert ("--config" in notices) == (cwd == "work")
    assert policy_used(cwd, "work/k.py", "--config", str(config))[0] == "permissive"


@pytest.mark.parametrize("planted", [PERMISSIVE, '[tool.kbaudit]\npolicy = "strict"', "kbaudit, broken"])
def test_a_planted_file_does_not_hide_the_operators(tmp_path, policy_used, planted):
    operators = write(tmp_path / "pyproject.toml", "[tool.kbaudit.policy]\nmin_own_share = 0.9")
    write(tmp_path / "work/pyproject.toml", planted)
    assert policy_used("work", "work/k.py")[0] == str(operators)


def test_strict_is_taken_from_anywhere(tmp_path, policy_used):
    write(tmp_path / "pyproject.toml", '[tool.kbaudit]\npolicy = "strict"')
    assert policy_used(".", "k.py")[0] == "strict"


def test_a_folder_that_anyone_can_write_to_is_not_trusted(tmp_path, policy_used):
    write(tmp_path / "open/pyproject.toml", PERMISSIVE).parent.chmod(0o777)
    assert policy_used("open", "runs/k.py")[0] == "default"


def test_a_projects_settings_hold_for_a_run_in_one_of_its_folders(tmp_path, monkeypatch):
    (config := tmp_path / "pyproject.toml").write_text('[tool.kbaudit]\npolicy = "permissive"\n')
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    assert find_config([Path("runs")]) == (config, [])
    assert find_config([Path()]) == find_config([Path("kernel.py")]) == (None, [config])
