"""Masks in the blocks and the streams of Anthropic's Messages API."""

import pytest

from scoregate_schemas.providers.registry import get_adapter
from scoregate_scorer import Scorer
from tests.schemas.providers.samples import assemble_stream, build_text_block, build_tool_use
from tests.support.anthropic_streams import build_anthropic_frames, build_anthropic_message
from tests.support.policies import build_policy
from tests.support.remedies import CARD, MASK_RULES, MASKED_CARD, create_masker, mask_frames
from tests.support.streams import split_tokens


def build_full_message(card):
    citation = {"type": "char_location", "cited_text": f"On file: {card}", "start_char_index": 0}
    return build_anthropic_message(
        {"type": "thinking", "thinking": f"They asked for {card}"},
        build_text_block(f"It was {card}."),
        {"type": "thinking", "thinking": f"Repeat {card}"},
        build_text_block(f"Card {card[:7]}"),
        build_text_block(f"{card[7:]} is on file.", citations=[citation]),
        build_tool_use("charge", note=f"Card:\n{card}", cents=500),
    )


def test_value_is_masked_in_every_block():
    masker = create_masker("messages", build_full_message(CARD))
    assert masker.masked_response == build_full_message(MASKED_CARD)


@pytest.mark.parametrize("split_text", [split_tokens, list, lambda text: [text]])
@pytest.mark.parametrize("separator", [b'\\": ', b'\\":'], ids=["spaced", "compact"])
def test_value_is_masked_in_every_block_of_a_stream(split_text, separator):
    frames = build_anthropic_frames(build_full_message(CARD), split_text)
    stream = mask_frames("messages", [frame.replace(b'\\": ', separator) for frame in frames])
    assert b"111" not in stream
    content = assemble_stream(get_adapter("messages"), stream)["content"]
    assert content == build_full_message(MASKED_CARD)["content"]


def test_value_that_starts_in_the_prefill_blocks():
    request = {"messages": [{"role": "assistant", "content": CARD[:9]}]}
    scorer = Scorer(build_policy(MASK_RULES))
    assert scorer.score(request, build_anthropic_message(f"{CARD[9:]}, {CARD}")).outcome == "block"
    assert scorer.score(request, build_anthropic_message(f" or {CARD}")).action == "mask"


def test_tool_input_is_left_alone_if_the_assertion_excludes_it():
    [assertion, _] = MASK_RULES["assertions"]
    scorer = Scorer(build_policy({"assertions": [assertion | {"include": ["reasoning"]}]}))
    message = build_anthropic_message(f"Card {CARD}", build_tool_use("charge", card=CARD))
    assert [mask.path for mask in scorer.score({}, message).masks] == [["content", 0, "text"]]
