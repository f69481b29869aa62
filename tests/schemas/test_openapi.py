import pytest

from schemas.export import SCHEMA_DIRECTORY, render_openapi_document
from scoregate_schemas.openapi import build_openapi_document


def test_exported_description_is_current():
    assert (SCHEMA_DIRECTORY / "openapi.json").read_text() == render_openapi_document()


def test_description_is_valid_openapi():
    pytest.importorskip("openapi_spec_validator").validate(build_openapi_document())
