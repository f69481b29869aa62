"""`make` finds the required Python by itself, or says how to install it."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture
def bin_directory(tmp_path):
    """The only directory on the PATH. Its `python3` is not the required version."""
    directory = tmp_path / "bin"
    directory.mkdir()
    (directory / "cat").symlink_to(shutil.which("cat"))
    write_script(directory / "python3", "exit 1")
    return directory


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def create_venv(bin_directory):
    command = [ROOT / "scripts/create-venv", bin_directory.parent / "venv"]
    variables = {"PATH": str(bin_directory)}
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def test_without_the_required_python_it_says_how_to_install_it_and_deletes_nothing(bin_directory):
    write_script(old_python := bin_directory.parent / "venv/bin/python", "exit 1")
    process = create_venv(bin_directory)
    assert process.returncode == 1
    assert f"needs Python {VERSION}" in process.stderr
    assert "install uv" in process.stderr
    assert old_python.exists()


@pytest.mark.parametrize("program", [f"python{VERSION}", "uv"])
def test_an_environment_of_another_python_is_rebuilt_once(bin_directory, program):
    body = f'echo "{sys.executable}"' if program == "uv" else f'exec "{sys.executable}" "$@"'
    write_script(bin_directory / program, body)
    write_script(python := bin_directory.parent / "venv/bin/python", "exit 1")
    assert create_venv(bin_directory).stdout.startswith("Creating")
    assert subprocess.check_output([python, "--version"], text=True).startswith(f"Python {VERSION}")
    second_run = create_venv(bin_directory)
    assert (second_run.returncode, second_run.stdout) == (0, "")


def test_every_file_requires_the_same_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    major, minor = map(int, VERSION.split("."))
    assert project["project"]["requires-python"] == f">={VERSION},<{major}.{minor + 1}"
    assert project["tool"]["mypy"]["python_version"] == VERSION
    assert project["tool"]["ruff"]["target-version"] == f"py{VERSION.replace('.', '')}"
    assert (ROOT / "deploy/Dockerfile").read_text().count(f"FROM python:{VERSION}") == 2
