import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from scoregate_scorer.decision_builder import SCORER_VERSION

ROOT = Path(__file__).parents[1]


def build_wheel(source_directory, output_directory, **variables):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory]
    environment = os.environ | variables
    subprocess.run(command, cwd=source_directory, env=environment, check=True, capture_output=True)
    return next(output_directory.glob("*.whl"))


def get_kernel_file_suffix(import_directory):
    """Import a kernel module from `import_directory`, and return its file name's suffix."""
    code = "from scoregate_scorer.kernel import matching; print(matching.__file__, end='')"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=import_directory, text=True)
    assert Path(output).is_relative_to(import_directory)
    return Path(output).suffix


def test_wheel_contains_every_package_file(tmp_path):
    with zipfile.ZipFile(build_wheel(ROOT, tmp_path)) as wheel:
        wheel_files = {name for name in wheel.namelist() if ".dist-info/" not in name}
    packages = [package for package in ROOT.glob("*/scoregate_*") if package.is_dir()]
    assert wheel_files == {
        str(path.relative_to(package.parent))
        for package in packages
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {f"{package.name}/py.typed" for package in packages} <= wheel_files


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_wheel_runs_the_compiled_kernel_until_its_source_changes(tmp_path):
    wheel_path = build_wheel(ROOT, tmp_path)
    assert not wheel_path.name.endswith("-any.whl")
    shutil.unpack_archive(wheel_path, tmp_path, "zip")
    assert get_kernel_file_suffix(tmp_path) == ".so"
    with (tmp_path / "scoregate_scorer/kernel/matching.py").open("a") as source_file:
        source_file.write("# edited\n")
    assert get_kernel_file_suffix(tmp_path) == ".py"


def test_wheel_builds_without_a_c_compiler(tmp_path):
    source_directory = tmp_path / "source"
    for name in ("schemas", "scorer", "processor", "scripts"):
        ignore = shutil.ignore_patterns("compiled", "__pycache__")
        shutil.copytree(ROOT / name, source_directory / name, ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source_directory)
    wheel_path = build_wheel(source_directory, tmp_path, CC=str(tmp_path / "missing-compiler"))
    assert wheel_path.name.endswith("-any.whl")
    shutil.unpack_archive(wheel_path, tmp_path, "zip")
    assert get_kernel_file_suffix(tmp_path) == ".py"


def test_decisions_name_the_installed_version():
    assert version("scoregate") == SCORER_VERSION
