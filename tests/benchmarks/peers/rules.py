"""policies/rules.yaml in plain Python, for the peers that run user-defined functions."""

import json
import re

_CARD = re.compile(r"\b\d{16}\b")
_SENTENCE = re.compile(r"\w[^.!?。？！\n]*")


def count_sentences(text):
    return len(_SENTENCE.findall(text))


def is_valid_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def build_checks(count_sentences=count_sentences, is_json=is_valid_json):
    return {
        "length": lambda text: len(text) >= 20,
        "sentences": lambda text: count_sentences(text) >= 2,
        "cites-a-source": lambda text: "[1]" in text,
        "no-card-number": lambda text: not _CARD.search(text),
        "is-json": is_json,
    }


def get_outcome(failed_rules):
    return "block" if set(failed_rules) - {"is-json"} else "allow"
