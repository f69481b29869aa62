import subprocess
import sys

import orjson
import pytest

from scoregate_scorer.assertions.base import AssertionSettings, RemoteCheck
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from tests.support.assertions import build_exchange, build_scorer, get_config_error, run_assertion
from tests.support.models import MockModelServer
from tests.support.reference_page import PAGE, render_page

LOCAL_TYPES = [name for name, check in CHECK_CLASSES.items() if not issubclass(check, RemoteCheck)]


@pytest.fixture(autouse=True)
def _install_example_module(tmp_path, monkeypatch):
    (tmp_path / "house_rules.py").write_text(CHECK_CLASSES["python"].__doc__.split("`")[-2])
    monkeypatch.syspath_prepend(tmp_path)


def test_the_reference_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render_page(), (
        "run python -m tests.support.reference_page"
    )


@pytest.mark.parametrize("type_name", LOCAL_TYPES)
def test_each_example_passes_and_fails_as_the_page_says(type_name):
    config, passing, failing, request, preceding_assertions = CHECK_CLASSES[type_name].example
    type_names = (type_name, f"not-{type_name}")
    entry = [
        run_assertion(k, a, request, preceding_assertions, **config)
        for k in type_names
        for a in (passing, failing)
    ]
    assert [e["status"] for e in entry] == ["passed", "failed", "failed", "passed"]
    assert not CHECK_CLASSES[type_name].model_validate(config).list_warnings(AssertionSettings())


@pytest.mark.parametrize("type_name", [name for name in CHECK_CLASSES if name not in LOCAL_TYPES])
def test_each_remote_example_runs_against_the_mock_server(type_name):
    config, passing, failing, request, _ = CHECK_CLASSES[type_name].example
    with MockModelServer() as models:
        config = config | ({"url": models.webhook.url} if "url" in config else {})
        scorer = build_scorer(type_name, config, grader=models.grader.build_section())
        for answer, score, expected in ((passing, 1, "passed"), (failing, 0, "failed")):
            models.grader.score = models.webhook.score = score
            result = scorer.score(*build_exchange(answer, request))
            assert result.details["assertions"][0]["status"] == expected


@pytest.mark.parametrize("type_name", LOCAL_TYPES)
def test_an_unknown_option_is_rejected_by_name(type_name):
    assert "colour" in get_config_error(
        type_name, colour="red", **CHECK_CLASSES[type_name].example.config
    )


MALFORMED_ANSWERS = [
    "",
    "👍",
    "a\0zqxj",
    '{"zqxj": ["zqxj"]}',
    '{"zqxj": zqxj}',
    "<zqxj><b>zqxj</zqxj>",
    "<zqxj>&zqxj;</zqxj>",
    "SELECT zqxj FROM zqxj",
    "CREATE EXTENSION zqxj",
    "SELECT 'zqxj",
    {"message": {"content": "zqxj"}, "finish_reason": "zqxj", "verdictan": {"cost": "zqxj"}},
    {"message": {"tool_calls": [{"function": {"name": "zqxj", "arguments": '{"zqxj": 1}'}}]}},
]


@pytest.mark.parametrize("type_name", LOCAL_TYPES)
def test_malformed_answers_raise_nothing_and_are_never_quoted(type_name, caplog):
    example = CHECK_CLASSES[type_name].example
    scorer = build_scorer(type_name, example.config, example.preceding_assertions)
    request = {
        "messages": [{"role": "user", "content": "zqxj"}],
        "verdictan": {
            "context_documents": [{"id": "zqxj", "text": "zqxj"}],
            "trajectory": ["zqxj"],
        },
    }
    for answer in MALFORMED_ANSWERS:
        entry = scorer.score(*build_exchange(answer, request)).details["assertions"][-1]
        assert b"zqxj" not in orjson.dumps(entry)
        assert not entry.get("error", "").endswith("Error")
    assert not caplog.text


def test_heavy_libraries_are_imported_lazily():
    heavy = "{'sqlglot', 'lxml', 'rapidfuzz', 'jsonschema_rs'}"
    code = f"import sys, scoregate_scorer.assertions.registry; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
