import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.kernel import characters, matching, scripts
from tests.support.kernel import load_uncompiled, requires_compiled_kernel

FRAGMENTS = [*"a1 \n*_`~&\0—’ßﬃＡ²\u200b\ud800中ー한😀\U000e0041\U00020000", "](", "**"]


@requires_compiled_kernel
@pytest.mark.parametrize(
    ("module", "function_name", "arguments"),
    [
        (characters, "replace_characters", ()),
        (characters, "remove_ascii", ()),
        (characters, "has_ascii_variant", ()),
        (characters, "count_possible_digits", ()),
        (characters, "find_mark_run_ends", (2,)),
        (scripts, "split_around_tokens", (2,)),
        (matching, "is_plain_ascii", ()),
        (matching, "mask_emphasis", ()),
        (scripts, "has_attaching_script", ()),
        (scripts, "count_words", ()),
    ],
)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_compiled_and_uncompiled_results_are_equal(module, function_name, arguments, text):
    expected = getattr(load_uncompiled(module), function_name)(text, *arguments)
    assert getattr(module, function_name)(text, *arguments) == expected
