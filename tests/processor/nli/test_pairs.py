"""The pairs of evidence and claim that the NLI model reads."""

import json

from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.nli.pairs import MAX_PAIRS, list_pairs
from tests.support.analysis import build_analysis

FILLER = " ".join(f"Aisle {n} of the shop holds garden tools." for n in range(300))


def build_pairs(answer, context):
    return list_pairs(build_analysis(answer, context=context).grounding)


def test_evidence_is_found_deep_in_a_long_context():
    answer = "A refund needs five days to clear."
    [pair] = build_pairs(answer, f"{FILLER} Refunds take five days. {FILLER}")
    assert "Refunds take five days." in pair.evidence
    assert len(pair.evidence) < 1000
    assert pair.claim == answer[pair.start : pair.end] == answer


def test_evidence_joins_distant_passages():
    context = f"Okafor founded Brightwell. {FILLER}\n\nBrightwell sells kettles."
    [pair] = build_pairs("Okafor founded a firm that sells kettles.", context)
    assert "Okafor founded" in pair.evidence
    assert "sells kettles" in pair.evidence


def test_only_a_whole_sentence_counts_as_a_quote():
    context = "It is false that Refunds are free. Returns are free."
    pairs = build_pairs("Refunds are free. Returns are free.", context)
    assert [pair.claim for pair in pairs] == ["Refunds are free."]


def test_markup_and_questions_are_not_sent_and_a_short_item_keeps_its_introduction():
    answer = "Here are the rules:\n\n**Returns** are collected by a courier.\n\nAnything else?"
    pairs = build_pairs(answer, "The rules say that returns are free.")
    assert [pair.claim for pair in pairs] == [
        "Here are the rules: Returns are collected by a courier."
    ]


def test_a_long_answer_keeps_its_least_supported_claims():
    altered = "Aisle 7 of the shop holds frozen penguins."
    pairs = build_pairs(f"{FILLER} {altered}", FILLER)
    assert len(pairs) <= MAX_PAIRS
    assert pairs[0].claim == altered


def test_a_value_is_spelled_as_in_the_evidence():
    [pair] = build_pairs("Music has to stop by 9:30 pm outside.", "Music ends at 21:30 outside.")
    assert pair.claim == "Music has to stop by 21:30 outside."
    [pair] = build_pairs("The plan costs $49.99 today.", '{"plan": "Pro", "amount_cents": 4999}')
    assert pair.claim == "The plan costs $49.99 today."


def test_json_is_read_as_sentences():
    document = json.dumps({"shop": {"openLate": False, "star_count": 4}})
    [pair] = build_pairs("The shop stays open late.", document)
    assert "open late: no." in pair.evidence


def test_crlf_and_lf_give_the_same_pairs():
    answer = "Returns are collected by a courier."
    context = '{"open": true}\n\nReturns are free.\nRefunds take a week.'
    assert build_pairs(answer, context.replace("\n", "\r\n")) == build_pairs(answer, context) != []


@given(*[st.text('ab 1.?:\n{}"語', max_size=40).map(lambda text: text * 30)] * 2)
def test_pair_count_and_lengths_are_bounded(answer, context):
    pairs = build_pairs(answer, context)
    assert len(pairs) <= MAX_PAIRS
    for pair in pairs:
        assert 0 < len(pair.claim) <= 600
        assert 0 < len(pair.evidence) <= 1000
        assert 0 <= pair.start < pair.end <= len(answer)
