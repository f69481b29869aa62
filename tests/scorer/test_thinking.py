import pytest

from scoregate_scorer.thinking import NO_THINKING, find_thinking_block


@pytest.mark.parametrize(
    "prefix",
    [
        "\n<think>Hmm.</think>\n\n",
        "<thinking>Hmm.</thinking>",
        "[THINK]Hmm.[/THINK]",
        "◁think▷Hmm.◁/think▷",
        "<|channel>thought\nHmm.<channel|>",
        "Hmm.\n</think>\n\n",
        "Hmm. </think>\n",
        "Hmm.</think>",
    ],
)
def test_thinking_is_separated_from_the_answer(prefix):
    text = f'{prefix}{{"tag": "</think>"}}'
    block = find_thinking_block(text)
    assert (text[block.start : block.end].strip(), block.answer_start) == ("Hmm.", len(prefix))


def test_unclosed_block_leaves_no_answer():
    assert find_thinking_block("<thinking>Hmm.").answer_start == len("<thinking>Hmm.")


@pytest.mark.parametrize(
    "text",
    [
        '{"tag": "a</think>"}',
        "The tag `</think>` ends it.",
        "The tag </think> ends it.",
        "Like this:\n```\n</think>\n```",
        "Models write <think>\nthis\n</think>\nfirst.",
    ],
)
def test_mentioned_tag_is_part_of_the_answer(text):
    assert find_thinking_block(text) == NO_THINKING
