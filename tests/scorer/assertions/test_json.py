import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.assertions.base import AssertionSettings
from scoregate_scorer.assertions.support.json_parsing import find_embedded_values
from scoregate_scorer.assertions.types.json import IsJson
from tests.support.assertions import get_config_error, get_matched_text, get_status, run_assertion
from tests.support.models import MockModelServer

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**60), 2**60) | st.text('a"\\{}[] é👍'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("k}"), inner),
    max_leaves=8,
)


@pytest.mark.parametrize("answer", ["false", '""', " [] \r\n", "-0.5e3", "1" * 30, r'"\ud83d"'])
def test_any_json_value_is_json(answer):
    assert get_status("is-json", answer) == "passed"


@pytest.mark.parametrize(
    "answer", ["", "[1,]", "{'a': 1}", "{} {}", "[Infinity]", "True", '"a\nb"', r'["\ud83d" 1]']
)
def test_what_a_strict_parser_refuses_is_not_json(answer):
    assert get_status("is-json", answer) == "failed"


@pytest.mark.parametrize("type_name", ["not-is-json", "not-contains-json"])
def test_nesting_past_the_limit_is_an_error(type_name):
    assert "nested" in run_assertion(type_name, "[" * 1100 + "]" * 1100)["error"]


def test_a_deep_value_still_gets_its_verdict():
    schema = {"type": "array", "items": {"$ref": "#"}}
    assert get_status("is-json", "[" * 1000 + "]" * 1000, schema=schema) == "passed"
    assert get_status("is-json", "[" * 1000 + "1" + "]" * 1000, schema=schema) == "failed"


def test_deep_failure_under_recursive_any_of_is_not_explained():
    nodes = [{"properties": {"of": {"$ref": "#"}, "op": {"const": op}}} for op in "abc"]
    answer = '{"op": "c", "of": ' * 40 + '{"op": "x"}' + "}" * 40
    assert run_assertion("is-json", answer, schema={"anyOf": nodes})["details"] == {
        "problem": "schema"
    }


def test_the_broken_rule_is_named_from_the_schema_alone():
    schema = {"additionalProperties": {"type": "string", "format": "date"}}
    details = run_assertion("is-json", '{"secret": "soon"}', schema=schema)["details"]
    assert details == {"problem": "schema", "schema_path": "/additionalProperties/format"}


def test_a_schema_may_be_json_text_and_applies_to_falsy_values():
    assert get_status("is-json", "null", schema='{"type": "object"}') == "failed"


@pytest.mark.parametrize("schema", [{"type": "objekt"}, "file://s.json", "{", {"pattern": "("}])
def test_a_bad_schema_is_rejected(schema):
    assert "schema" in get_config_error("is-json", schema=schema)


def test_a_misspelt_keyword_gets_a_warning():
    assert IsJson(schema={"require": ["eta"]}).list_warnings(AssertionSettings())
    assert not IsJson(
        schema={"required": ["eta"], "minProperties": 1, "minItems": 1}
    ).list_warnings(AssertionSettings())


def test_a_schema_fetches_nothing(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    assert "schema" in get_config_error("is-json", schema={"$ref": (tmp_path / "s.json").as_uri()})
    with MockModelServer() as models:
        assert "inside the schema" in get_config_error(
            "is-json", schema={"$ref": models.webhook.url}
        )


@given(st.lists(VALUES), st.integers(0, 600), st.sampled_from(["", " ü {city} ", "[sic] "]))
def test_an_embedded_value_is_found_exactly(value, padding, prose):
    value = ["x" * padding, *value]
    text = json.dumps(value, ensure_ascii=bool(padding % 2))
    assert list(find_embedded_values(f"{prose}{text} {prose}")) == [
        (value, len(prose), len(prose + text))
    ]


def test_every_outermost_value_is_tried_against_the_schema():
    schema = {"type": "object", "required": ["eta"]}
    assert get_matched_text("contains-json", 'See [1], {"a": 1}{"eta": "}"}', schema=schema) == [
        '{"eta": "}"}'
    ]
    assert get_status("contains-json", '{"a": {"eta": 2}}', schema=schema) == "failed"


def test_too_many_false_starts_are_an_error():
    assert get_status("not-contains-json", '{"a"} ' * 100_000) == "error"


@pytest.mark.parametrize(
    "answer",
    [
        '{"a": [{"b": 1}, {"b": "cu',
        '[{"b": 1}, {"b": 2},',
        '[1, 2, {"b": 1}, ',
        '{"a": "}", "c": {"b": 1},}',
        '```json\n{\n  // comment\n  "a": {"b": 1}\n}\n```',
        '{a: {"b": 1}}',
        "{'a': [1, 2]}",
        "See [1].",
        "As shown [1][2], and [12].",
        "Use rows[0] or grid[1, 2].",
    ],
)
def test_fragments_and_prose_markers_are_not_json(answer):
    assert get_status("contains-json", answer) == "failed"


@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("", "[1]"),
        ("The ids are ", "[4, 8]"),
        ("In [0, 1) use ", '{"a": 1}'),
        ('Not {"a": b}, but ', '{"a": 1}'),
        ('```\n{"a": \n```\nI mean ', '{"a": 1}'),
        ("Fill in {blank} or a lone { like so: ", '{"a": 1}'),
    ],
)
def test_value_after_malformed_text_is_found(before, value):
    assert get_matched_text("contains-json", before + value) == [value]


def test_too_many_containers_are_an_error():
    assert "opening brackets" in run_assertion("is-json", f"[{'[],' * 300_000}1]")["error"]
