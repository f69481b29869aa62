import json
from itertools import starmap
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given

from schemas.export import MODELS, SCHEMA_DIRECTORY, render_schema
from scoregate_schemas import DeadLetter, Decision
from scoregate_schemas.codec import decode_json, encode_json, replace_lone_surrogates
from scoregate_schemas.decision import compute_decision_id
from tests.support.strategies import any_text

# These files are what released versions wrote. Add to them; never edit them.
EXAMPLES = sorted(Path(SCHEMA_DIRECTORY.parent, "examples").glob("v*/*.json"))


@pytest.mark.parametrize("name", MODELS)
def test_exported_schema_is_current(name):
    assert (SCHEMA_DIRECTORY / f"{name}.schema.json").read_text() == render_schema(MODELS[name])
    assert any(path.stem == name for path in EXAMPLES)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_released_example_loads_without_loss(path):
    name, written = path.stem.removesuffix("-minimal"), json.loads(path.read_text())
    jsonschema_rs.validate(json.loads(render_schema(MODELS[name])), written)
    record = MODELS[name].model_validate_json(path.read_bytes())
    encoded = json.loads(record.encode().replace(b".123000Z", b".123Z"))
    assert {key: encoded[key] for key in written} == written


@given(any_text)
def test_lone_surrogates_become_replacement_characters_and_nothing_else_changes(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decode_json(json.dumps([text, "\\ud83d"]).encode()) == [expected, "\\ud83d"]
    assert replace_lone_surrogates(text) == expected


def test_decision_id_depends_on_the_bytes_and_the_replay_id():
    assert compute_decision_id(b"{}") == "44136fa355b3678a1146ad16f7e8649e"
    inputs = [(b"{}", None), (b"{ }", None), (b"{}", "r"), (b"{}", "")]
    assert len(set(starmap(compute_decision_id, inputs))) == len(inputs)


def test_built_fields_encode_as_the_model_does():
    added_fields = {"created_at": None, "partial": False, "released_chars": None}
    added_fields |= dict.fromkeys(["action", "masks", "retry_number", "retry_of"])
    added_fields |= dict.fromkeys(["response_id", "response_model"])
    written = json.loads((SCHEMA_DIRECTORY.parent / "examples/v1/decision.json").read_text())
    assert json.loads(encode_json(Decision.build_fields(**written))) == added_fields | written
    with pytest.raises(TypeError, match="outcomes"):
        Decision.build_fields(outcomes="allow")
    with pytest.raises(TypeError):
        encode_json(Decision.build_fields(event_id="e"))


def test_decision_accepts_any_details():
    written = json.loads((SCHEMA_DIRECTORY.parent / "examples/v1/decision.json").read_text())
    written["details"] = {"failures": "a later format", "later_key": 1}
    jsonschema_rs.validate(json.loads(render_schema(Decision)), written)
    assert Decision.model_validate(written).details == written["details"]


def test_dead_letter_is_rebuilt_from_its_bytes_and_headers():
    record = DeadLetter(key=b"k" * 5000, value=b"\xff", source="t:0:1", cause="why")
    assert DeadLetter.from_record(record.key, record.value, record.build_headers()) == record
    assert (record.replace_value_with_hash().key, record.replace_value_with_hash().value) == (
        None,
        None,
    )
