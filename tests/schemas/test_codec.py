import json

import pytest

from scoregate_schemas.codec import MAX_CONTAINER_COUNT, decode_json, decode_python_json
from scoregate_schemas.errors import InputError


@pytest.mark.parametrize("decode", [decode_json, decode_python_json])
@pytest.mark.parametrize("item", [b"[]", b'{"[":1}', rb'"\\",{}'])
def test_too_many_containers_are_rejected(decode, item):
    with pytest.raises(InputError, match="objects and arrays"):
        decode(b"[" + b",".join([item] * MAX_CONTAINER_COUNT) + b"]")


@pytest.mark.parametrize("value", [['"[{' * MAX_CONTAINER_COUNT], ["[{"] * MAX_CONTAINER_COUNT])
def test_brackets_in_strings_are_not_containers(value):
    assert decode_json(json.dumps(value).encode()) == value
