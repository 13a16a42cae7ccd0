"""The entry point: version, help and error messages."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer
from survey.cli.main import app

COMMAND = [sys.executable, "-c", "from survey.cli.main import main; main()"]


def run_command(*arguments, directory=None, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True, text=True, cwd=directory, env=os.environ | environment, check=False,
    )  # fmt: skip


def test_version_matches_pyproject():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert run_command("--version").stdout == f"ionsurvey {project['project']['version']}\n"


@pytest.mark.parametrize("group", [(), ("localize",)])
def test_help_does_not_truncate_summaries(group):
    parent = typer.main.get_command(app)
    commands = (parent.commands[group[0]] if group else parent).commands
    help_text = " ".join(run_command(*group, "--help", COLUMNS="80").stdout.split())
    for name, command in commands.items():
        assert f"{name} {command.help.splitlines()[0]}" in help_text


def test_help_replaces_unencodable_characters():
    assert "In ?, if" in run_command("check", "--help", PYTHONIOENCODING="cp1251").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "a.csv", "--classifier", "no.npz"], "no.npz: No such file or directory. Check"),
        (["run", "zip://::a.csv"], "not a zip file. Check the address"),
        (["run", "1abc"], "ionsurvey check"),
        (["run", "wwpdb"], "Check the network"),
        (["localize", "predict", "a.fasta", "--model", "fragments"], "fragment, esm or a file"),
    ],
)
def test_user_error_prints_cause_without_traceback(tmp_path, arguments, message):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    (tmp_path / "a.fasta").write_text(">a\n" + "MKVLEW" * 10)
    result = run_command(*arguments, directory=tmp_path)
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.fasta"]
