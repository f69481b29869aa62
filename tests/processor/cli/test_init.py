import pytest
from click.testing import CliRunner

from scoregate_processor.cli import main


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_starter_pack_is_lint_clean_and_its_tests_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_command("init").exit_code == 0
    assert run_command("policy", "lint", "--strict").exit_code == 0
    assert run_command("policy", "test").stdout.endswith("6 passed, 0 failed, 0 errors\n")


def test_init_makes_the_directory_and_lists_what_it_wrote(tmp_path):
    written = run_command("init", tmp_path / "a/b").stdout.splitlines()
    assert written == sorted(str(path) for path in tmp_path.rglob("*.*"))
    assert len(written) == 7


@pytest.mark.parametrize("name", ["policy-config.yaml", "tests/too-short.json"])
def test_one_existing_file_stops_it_from_writing_any(tmp_path, name):
    (tmp_path / "tests").mkdir()
    (tmp_path / name).write_text("mine")
    result = run_command("init", tmp_path)
    assert (result.exit_code, f"{name} exists" in result.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_init_does_not_write_through_a_dangling_link(tmp_path):
    (tmp_path / "policy-config.yaml").symlink_to("elsewhere")
    assert run_command("init", tmp_path).exit_code == 2
    assert not (tmp_path / "elsewhere").exists()


def test_path_that_cannot_be_written_is_one_message(tmp_path):
    (tmp_path / "tests").touch()
    result = run_command("init", tmp_path)
    assert (result.exit_code, result.stderr.startswith("Error: cannot write")) == (2, True)
