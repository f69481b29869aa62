"""Reads the model-labelled answers in `scorer/fitting/data/answers`."""

import json
from pathlib import Path

_DIRECTORY = Path(__file__).parents[2] / "scorer/fitting/data/answers"


def read_answer_rows(name):
    """Return each row with the `context` of its scenario."""
    scenarios = map(json.loads, (_DIRECTORY / f"{name}.jsonl").read_bytes().splitlines())
    return [row | {"context": s["context"]} for s in scenarios for row in s["rows"]]
