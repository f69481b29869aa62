"""The modules that are slow to import stay out of the commands that do not need them."""

import subprocess
import sys

import pytest

import scoregate_schemas
from tests.support.events import write_policy
from tests.support.stack import SCOREGATE


def trace_imports(*arguments):
    command = [sys.executable, "-X", "importtime", *SCOREGATE[1:], *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_help_does_not_import_pydantic():
    imports = trace_imports("--help")
    assert "click" in imports
    assert "pydantic" not in imports


def test_lint_does_not_import_the_quality_metrics(tmp_path):
    policy = write_policy(tmp_path / "policy.yaml", min_output_chars=2)
    imports = trace_imports("policy", "lint", "--file", policy)
    assert "scoregate_scorer.lint" in imports
    assert "quality_metrics" not in imports


def test_schemas_package_exports_only_its_listed_names():
    assert all(getattr(scoregate_schemas, name) for name in scoregate_schemas.__all__)
    with pytest.raises(AttributeError):
        _ = scoregate_schemas.Record


def test_dir_lists_the_schemas_exports_before_their_first_use():
    code = "import scoregate_schemas as package; print(*dir(package))"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert set(scoregate_schemas.__all__) <= set(output.split())
