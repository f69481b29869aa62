import json
from random import Random

import pytest

from tests.support.analysis import build_analysis

COHERENT_ANSWER = (
    "The parcel left the depot on Friday morning, and it is expected to arrive at your home by the "
    "end of the week. If nobody is in, the driver will leave it with one of your neighbours."
)
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


@pytest.mark.parametrize(
    "answer",
    [
        COHERENT_ANSWER,
        "Paris.",
        "Paris",
        "👍",
        "You asked where your parcel is.",
        f"{COHERENT_ANSWER}\n\nBest regards,\nAnna",
        f"{COHERENT_ANSWER} See https://example.com/track",
        "## Status\n\n- **Origin:** Leeds depot\n- **Departed:** Friday\n- **Weight:** 12 kg",
        "\n".join(f"- {day}: open from 9 am to 5 pm" for day in DAYS),
        "\n".join(f"| {day} | yes | no | yes |" for day in DAYS),
        json.dumps([{"id": n, "status": "left the depot today"} for n in range(8)], indent=2),
        "Run this:\n\n```python\nfor i in a:\n    if i is not None and a:\n        print(i)\n```",
        "Das Paket kommt am Montag an.",
        "包裹已发出。明天送到！",
        "พัสดุจะมาถึงพรุ่งนี้ตอนเช้า",
    ],
)
def test_coherent_answer_passes_in_any_format(answer):
    assert build_analysis(answer).coherence > 0.8


@pytest.mark.parametrize(
    "answer",
    [
        f"{COHERENT_ANSWER} " * 4,
        "I think that " * 12 + "so.",
        "哈" * 60,
        "Here: " + "!" * 300,
        "[" + "0, " * 99,
    ],
)
def test_repetition_loop_fails(answer):
    assert build_analysis(answer).coherence < 0.3


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_words_fail(seed):
    words = COHERENT_ANSWER.rstrip(".").split()
    assert build_analysis(" ".join(Random(seed).sample(words, len(words))) + ".").coherence < 0.4


@pytest.mark.parametrize(
    "answer",
    [
        COHERENT_ANSWER[:-8],
        "The parcel went to the",
        "It has left, and then,",
        "1. Pack the parcel well.\n2. Take it to a post office near",
        "Run this:\n```python\nprint(1)",
        '{"stops": [{"city": "Leeds"}',
        "包裹已发出。明天送",
    ],
)
def test_truncated_answer_fails(answer):
    assert build_analysis(answer).coherence <= 0.5


def test_truncation_reported_by_the_provider_lowers_coherence():
    assert build_analysis(COHERENT_ANSWER, is_truncated=True).coherence <= 0.5


def test_unlinked_sentences_score_lower_than_linked_ones():
    unrelated_sentences = (
        "Cats purr loudly. Inflation hit bonds. Granite is igneous. Pasta needs salt."
    )
    assert (
        build_analysis(unrelated_sentences).coherence
        < build_analysis(COHERENT_ANSWER).coherence - 0.1
    )
