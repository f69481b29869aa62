import pytest

from scoregate_scorer.assertions.base import AssertionSettings
from scoregate_scorer.assertions.types.tools import ToolCallF1
from tests.support.assertions import build_scorer, get_config_error, get_status, run_assertion

ALL_CALLS, FUNCTION_CALL = "is-valid-openai-tools-call", "is-valid-function-call"
TRACK = {"name": "track", "parameters": {"required": ["id"], "properties": {"id": {"minimum": 1}}}}
REQUEST_WITH_TOOLS = {
    "tools": [{"type": "function", "function": TRACK}, {"function": {"name": "ping"}}]
}


def build_tool_choice(*pairs):
    tool_calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in pairs]
    return {"message": {"tool_calls": tool_calls}}


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (("refund", "{}"), "not_offered"),
        (("track", '{"id": 1'), "syntax"),
        (("ping", "[]"), "syntax"),
        (("track", '{"id": 0}'), "schema"),
        (("track", ""), "schema"),
        (("", "{}"), "function_name"),
    ],
)
def test_one_malformed_call_beside_a_valid_call_fails(call, problem):
    choice = build_tool_choice(("ping", ""), call)
    assert run_assertion(ALL_CALLS, choice, REQUEST_WITH_TOOLS)["details"]["invalid"] == [
        {"index": 1, "problem": problem}
    ]
    assert (
        get_status(ALL_CALLS, choice, REQUEST_WITH_TOOLS),
        get_status(FUNCTION_CALL, choice, REQUEST_WITH_TOOLS),
    ) == ("failed", "failed")


@pytest.mark.parametrize("type_name", [ALL_CALLS, FUNCTION_CALL])
def test_json_text_is_not_a_tool_call(type_name):
    assert (
        get_status(type_name, '{"name": "ping", "arguments": "{}"}', REQUEST_WITH_TOOLS) == "failed"
    )


def test_the_policy_may_name_the_function_and_its_schema():
    choice = build_tool_choice(("track", "{}"))
    assert get_status(ALL_CALLS, choice, REQUEST_WITH_TOOLS, schema={"type": "object"}) == "passed"
    assert get_status(FUNCTION_CALL, choice, function_name="ping") == "failed"


def test_partial_arguments_may_be_missing_but_not_wrong():
    assert (
        get_status(
            ALL_CALLS, build_tool_choice(("track", "{}")), REQUEST_WITH_TOOLS, allow_partial=True
        )
        == "passed"
    )
    assert (
        get_status(
            ALL_CALLS,
            build_tool_choice(("track", '{"id": 0}')),
            REQUEST_WITH_TOOLS,
            allow_partial=True,
        )
        == "failed"
    )


def test_external_reference_in_a_request_schema_is_an_error(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    offer = {"functions": [{"name": "f", "parameters": {"$ref": (tmp_path / "s.json").as_uri()}}]}
    assert get_status(ALL_CALLS, build_tool_choice(("f", "{}")), offer) == "error"


def test_hosted_and_custom_tools_of_the_responses_api_are_valid():
    output = [
        {"type": "web_search_call", "action": {"query": "q"}},
        {"type": "custom_tool_call", "name": "shell", "input": "ls"},
        {"type": "function_call", "name": "track", "arguments": '{"id": 1}'},
    ]
    request = {"tools": [{"type": "web_search"}, {"type": "custom", "name": "shell"}, TRACK]}
    assert build_scorer(ALL_CALLS, {}).score(request, {"output": output}).outcome == "allow"


def test_f1_counts_each_tool_once():
    choice = build_tool_choice(("a", "{}"), ("a", '{"x": 1}'), ("c", "{}"), ("c", '{"x": 1}'))
    entry = run_assertion("tool-call-f1", choice, expected_tools=["a", "b"])
    assert (entry["score"], entry["details"]) == (50, {"missing": ["b"], "unexpected": 1})
    assert run_assertion("tool-call-f1", "No call.", expected_tools=["a"])["score"] == 0


@pytest.mark.parametrize(
    ("arguments", "score"), [('{"y": "é", "x": 1.0}', 100), ('{"x": true, "y": "é"}', 0), ("{", 0)]
)
def test_f1_compares_arguments_as_json(arguments, score):
    config = {"expected_tools": [{"name": "a", "arguments": {"x": 1, "y": "é"}}]}
    choice = build_tool_choice(("a", arguments))
    assert run_assertion("tool-call-f1", choice, match_arguments=True, **config)["score"] == score
    assert run_assertion("tool-call-f1", choice, **config)["score"] == 100
    assert ToolCallF1(**config).list_warnings(AssertionSettings())


def test_expected_arguments_must_be_json():
    assert "expected_tools" in get_config_error(
        "tool-call-f1", expected_tools=[{"name": "a", "arguments": "{"}]
    )


def build_tool_request(parameters):
    return {"tools": [{"function": {"name": "f", "parameters": parameters}}]}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "string", "nullable": True}, "null", "1"),
        ({"type": "string", "enum": ["a"], "nullable": True}, "null", '"b"'),
        ({"allOf": [{"type": "integer"}], "nullable": True}, "null", '"b"'),
        ({"type": "ARRAY", "items": {"type": "STRING"}, "minItems": "1"}, '["a"]', "[]"),
        ({"items": [{"type": "number"}], "additionalItems": False}, "[1]", "[1, 2]"),
        ({"minimum": 0, "exclusiveMinimum": True}, "1", "0"),
        ({"dependencies": {"a": ["b"]}}, '{"a": 1, "b": 1}', '{"a": 1}'),
        ({"const": {"type": "STRING"}}, '{"type": "STRING"}', '{"type": "string"}'),
        ({"properties": {"nullable": True, "type": False}}, '{"nullable": 1}', '{"type": 1}'),
    ],
)
def test_schema_dialects_are_accepted_and_enforced(schema, valid, invalid):
    request = build_tool_request({"type": "object", "properties": {"x": schema}})
    for value, expected in ((valid, "passed"), (invalid, "failed")):
        assert (
            get_status(ALL_CALLS, build_tool_choice(("f", f'{{"x": {value}}}')), request)
            == expected
        )
        assert get_status("is-json", value, schema=schema) == expected


def test_true_is_a_schema():
    assert (
        get_status(ALL_CALLS, build_tool_choice(("f", "{}")), build_tool_request(True)) == "passed"
    )
    assert get_status("is-json", "1", schema=True) == "passed"


@pytest.mark.parametrize(("arguments", "outcome"), [('{"a": 1}', "allow"), ("{}", "block")])
def test_a_call_may_have_its_own_name_as_its_namespace(arguments, outcome):
    tools = [{"type": "function", "name": "find", "parameters": {"required": ["a"]}}]
    call = {"type": "function_call", "name": "find", "namespace": "find", "arguments": arguments}
    result = build_scorer(ALL_CALLS, {}).score({"tools": tools}, {"output": [call]})
    assert result.outcome == outcome


def test_namespaces_keep_tools_with_the_same_name_apart():
    tools = [
        {
            "type": "namespace",
            "name": name,
            "tools": [{"type": "function", "name": "find", "parameters": {"required": [name]}}],
        }
        for name in "ab"
    ]
    for namespace, outcome in (("a", "allow"), ("b", "block")):
        call = {"type": "function_call", "name": "find", "arguments": '{"a": 1}'}
        response = {"output": [call | {"namespace": namespace}]}
        assert build_scorer(ALL_CALLS, {}).score({"tools": tools}, response).outcome == outcome


def test_request_schema_that_exhausts_a_limit_is_an_error():
    properties = {f"p{n}": {"pattern": rf"(\w{{{900 + n}}}a){{90}}"} for n in range(200)}
    request = build_tool_request({"properties": properties})
    entry = run_assertion(ALL_CALLS, build_tool_choice(("f", "{}")), request)
    assert entry["error"].startswith("schema validation")


@pytest.mark.parametrize(("arguments", "expected"), [("{}", "passed"), ("{", "failed")])
def test_other_functions_must_be_well_formed(arguments, expected):
    choice = build_tool_choice(("track", '{"id": 1}'), ("ping", arguments))
    config = {"request": REQUEST_WITH_TOOLS, "function_name": "track"}
    assert get_status(FUNCTION_CALL, choice, **config) == expected
    assert get_status(f"not-{FUNCTION_CALL}", choice, **config) == "failed"
