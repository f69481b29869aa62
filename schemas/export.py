"""Writes each record's JSON Schema and the OpenAPI description to `json/`.

Run it after changing a model.
"""

import json
from pathlib import Path

from scoregate_schemas import DeadLetter, Decision, Event, Receipt
from scoregate_schemas.codec import Record
from scoregate_schemas.openapi import build_openapi_document
from scoregate_schemas.replay_status import ReplayPolicyRecord

SCHEMA_DIRECTORY = Path(__file__).with_name("json")
MODELS: dict[str, type[Record]] = {
    "event": Event,
    "decision": Decision,
    "receipt": Receipt,
    "policy": ReplayPolicyRecord,
    "dead-letter": DeadLetter,
}


def render_schema(model: type[Record]) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | model.model_json_schema(), indent=2) + "\n"


def render_openapi_document() -> str:
    return json.dumps(build_openapi_document(), indent=2) + "\n"


if __name__ == "__main__":
    for name, model in MODELS.items():
        (SCHEMA_DIRECTORY / f"{name}.schema.json").write_text(render_schema(model))
    (SCHEMA_DIRECTORY / "openapi.json").write_text(render_openapi_document())
