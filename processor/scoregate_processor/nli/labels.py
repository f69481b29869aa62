"""Reads the order of a model's output labels, which differs between models."""

import json
from pathlib import Path
from typing import NamedTuple

from scoregate_schemas.errors import InputError


class LabelProbabilities(NamedTuple):
    entailment: float
    contradiction: float


def read_label_indices(config_path: Path) -> tuple[int, int]:
    """Return the output indices of entailment and of contradiction."""
    try:
        names = json.loads(config_path.read_bytes()).get("id2label", {})
        indices = {name.lower(): int(index) for index, name in names.items()}
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"cannot read the model's {config_path}: {error}") from None
    if not indices.keys() >= {"entailment", "contradiction"}:
        raise InputError(
            "not an NLI model: id2label in its config.json must include entailment and "
            f"contradiction, but has {', '.join(indices) or 'nothing'}"
        )
    return indices["entailment"], indices["contradiction"]
