import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from scoregate_processor.cli import main
from tests.support.policies import build_policy_file, build_response

RULES = """
    min_output_chars: 10
    thresholds: {min_faithfulness: 0.3}
    industry_profiles: {legal: {min_bleu: 0.9}}
    assertions: [{type: not-contains, name: no-pin, value: PIN}]
"""
GOOD = "The parcel is in Leeds."
ALLOW = {"verdict": "allow", "reason_code": "ok"}


@pytest.fixture(autouse=True)
def pack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tests").mkdir()
    (tmp_path / "policy-config.yaml").write_bytes(build_policy_file(RULES))
    return tmp_path


def run_policy_command(*arguments):
    return CliRunner().invoke(main, ["policy", *arguments], catch_exceptions=False)


def build_case(answer=GOOD, expected=ALLOW, **input_fields):
    exchange = {"messages": [{"role": "user", "content": "Where is it?"}]}
    exchange |= {"upstream_response": build_response(answer)} | input_fields
    return json.dumps({"name": "the case", "input": exchange, "expected": expected}, indent=1)


def run_tests(pack, *texts, options=()):
    for index, text in enumerate(texts):
        (pack / f"tests/{index}.json").write_bytes(text.encode() if type(text) is str else text)
    return run_policy_command("test", *options)


def test_lint_reads_the_default_file_and_gives_the_fingerprint():
    result = run_policy_command("lint")
    assert result.exit_code == 0
    assert result.stdout.startswith("policy-config.yaml: 0 errors, 0 warnings (fingerprint ")


def test_lint_lists_every_finding_and_exits_2_on_an_error(pack):
    (pack / "p.yaml").write_bytes(
        build_policy_file("min_sentence: 1\nindustry: a\nassertions: [type: b]")
    )
    result = run_policy_command("lint", "--file", "p.yaml")
    assert result.exit_code == 2
    assert [line.split(": ")[:2] for line in result.stdout.splitlines()] == [
        ["p.yaml:3", "error"],
        ["p.yaml:4", "warning"],
        ["p.yaml:5", "error"],
        ["p.yaml", "2 errors, 1 warning"],
    ]


def test_warning_fails_only_a_strict_lint(pack):
    (pack / "policy-config.yaml").write_bytes(build_policy_file({}))
    assert (
        run_policy_command("lint").exit_code,
        run_policy_command("lint", "--strict").exit_code,
    ) == (0, 2)


@pytest.mark.parametrize("arguments", [["lint", "--file", "no.yaml"], ["test", "--pack-dir", "no"]])
def test_missing_policy_is_one_message(arguments):
    result = run_policy_command(*arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "cannot read the policy no" in result.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["policy", "lint"]])
def test_help_and_lint_import_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "scoregate_processor", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"aiokafka", "aiohttp", "sqlalchemy", "rich", "prometheus_client", "jinja2"}


def test_json_results_have_the_documented_fields(pack):
    short = build_case("No.", {"verdict": "BLOCK", "failures": ["quality.too_short"]})
    result = run_tests(pack, build_case(), short, options=["--json"])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["errors"]) == (0, True, [])
    first, second = report["results"]
    assert (
        first.items() >= (ALLOW | {"name": "the case", "passed": True, "expected": ALLOW}).items()
    )
    assert (second["reason_code"], second["details"]["output_chars"]) == ("quality.too_short", 3)


def test_failure_shows_expected_actual_and_the_failing_checks(pack):
    result = run_tests(pack, build_case("PIN 12"))
    assert result.exit_code == 2
    assert [line.strip() for line in result.stdout.splitlines()] == [
        "FAIL  the case (tests/0.json)",
        "expected  verdict=allow reason_code=ok",
        "actual    verdict=block reason_code=quality.too_short,no-pin",
        "failing   quality.too_short: output_chars 6, minimum 10",
        'failing   no-pin: not-contains failed, score 0%, threshold 100%, {"spans":[[0,3]]}',
        "0 passed, 1 failed, 0 errors",
    ]


def test_unexpected_allow_shows_the_check_that_held(pack):
    result = run_tests(
        pack, build_case(expected={"reason_code": "quality.faithfulness_below_threshold"})
    )
    assert "held      quality.faithfulness_below_threshold: not scored" in result.stdout


def test_context_and_industry_come_from_the_request(pack):
    request = {"verdictan": {"industry": "legal", "context_documents": [f"Vans are red. {GOOD}"]}}
    expected = {"reason_code": "quality.bleu_below_threshold"}
    assert run_tests(pack, build_case(expected=expected, request=request)).exit_code == 0


@pytest.mark.parametrize(
    "data",
    [
        build_case().encode("utf-8-sig"),
        build_case().encode("utf-16"),
        build_case().replace("\n", "\r\n") + "\r\n\r\n",
        build_case(GOOD + "\ud83d"),
        build_case("", {"reason_code": "quality.unreadable_response"}, upstream_response={}),
    ],
    ids=range(5),
)
def test_test_file_is_read_as_people_save_it(pack, data):
    assert run_tests(pack, data).stdout.endswith("1 passed, 0 failed, 0 errors\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ('{\n"name": }', "line 2"),
        ("[" * 100_000, "not JSON"),
        (b'{"name": "\xe9"}', "not JSON"),
        (" " * (8 * 2**20 + 1), "larger than 8 MiB"),
        ("[]", "must be one JSON object"),
        ('{"name": "a", "name": "b"}', "duplicate key name"),
        (build_case(expected={}), "expected: checks nothing"),
        (build_case(expected={"verdict": None}), "expected: checks nothing"),
        (build_case(expected={"verdict": "allow", "reason": "ok"}), "expected.reason: unknown key"),
        (build_case(expected={"verdict": "pass"}), "must be 'allow' or 'block'"),
        (build_case().replace('"expected"', '"expect"'), "expected: is required"),
        (build_case(messages=[{"role": "User"}]), "did you mean user?"),
        (build_case(verdictan={}), "input.verdictan: unknown key"),
        (build_case(request={"messages": []}), "not both"),
        (
            build_case("", {"verdict": "block"}, upstream_response={"choice": []}),
            "has no answer in the format",
        ),
    ],
    ids=range(16),
)
def test_invalid_file_is_an_error_and_the_other_tests_still_run(pack, text, cause):
    result = run_tests(pack, text, build_case(), options=["--json"])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (2, False)
    assert [result["passed"] for result in report["results"]] == [True]
    assert [error["file"] for error in report["errors"]] == ["tests/0.json"]
    assert result.stderr.startswith("ERROR tests/0.json: ")
    assert cause in result.stderr


def test_test_file_that_cannot_be_opened_is_an_error(pack):
    (pack / "tests/a.json").symlink_to("gone")
    assert "ERROR tests/a.json: cannot be read" in run_policy_command("test").stderr


def test_no_test_found_is_an_error(pack):
    (pack / "tests/._0.json").write_bytes(b"\0")
    result = run_policy_command("test")
    assert result.exit_code == 2
    assert "no test found" in result.stderr


def test_bad_policy_runs_no_test(pack):
    (pack / "policy-config.yaml").write_bytes(build_policy_file("min_sentence: 1"))
    result = run_tests(pack, build_case())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "policy-config.yaml:3: error: min_sentence" in result.stderr


def test_unsupported_type_shows_in_the_details(pack):
    (pack / "policy-config.yaml").write_bytes(build_policy_file("assertions: [type: odd]"))
    assert "unsupported assertion type" in run_tests(pack, build_case()).stdout


def test_schema_prints_json_schema():
    assert "json-schema.org" in json.loads(run_policy_command("schema").stdout)["$schema"]


@pytest.mark.parametrize("name", ["sub/b.json", "c.yaml", "sub/deep/d.YML"])
def test_nested_and_yaml_tests_run(pack, name):
    file = pack / "tests" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    failing_case = build_case("No.")
    file.write_text(failing_case if name.endswith("json") else yaml.dump(json.loads(failing_case)))
    result = run_tests(pack, build_case())
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (2, "1 passed, 1 failed, 0 errors")


def test_other_files_are_named_as_skipped(pack):
    (pack / "tests/cases.jsonl").write_text(build_case("No."))
    result = run_tests(pack, build_case())
    assert "SKIPPED tests/cases.jsonl" in result.stderr
    assert result.stdout.endswith("1 passed, 0 failed, 0 errors, 1 skipped\n")


@pytest.mark.parametrize("separator", ["\n", "\r", "\x85", "\u2028", "\x1b[1E"])
def test_name_cannot_forge_a_result_line(pack, separator):
    case = json.loads(build_case()) | {"name": f"a{separator}ok    forged"}
    result = run_tests(pack, json.dumps(case))
    assert len(result.stdout.splitlines()) == 2
    assert separator not in result.stdout.removesuffix("\n").rpartition("\n")[0]
