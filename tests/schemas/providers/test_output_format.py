import pytest

from scoregate_schemas.providers.output_format import is_valid_output


def test_json_object_is_valid_without_a_schema():
    assert is_valid_output("{}", None)


@pytest.mark.parametrize("schema", [{"type": "unknown"}, "text", 7, [], {"$ref": "#/missing"}])
def test_nothing_conforms_to_an_invalid_schema(schema):
    assert not is_valid_output("{}", schema)


def test_external_reference_is_not_retrieved(tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    assert not is_valid_output("{}", {"$ref": path.as_uri()})
