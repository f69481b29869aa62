"""Where a stream is cut, and how often."""

import pytest

from scoregate_processor.enforcement.prefix_planner import LOOKAHEAD_CHARS, PrefixPlanner
from scoregate_schemas.providers.frames import TextDelta
from tests.support.streams import split_tokens


def list_checks(tokens, request_byte_count=0):
    """Return the text up to each cut and up to its lookahead, if every check is instant."""
    planner, text, checks = PrefixPlanner(request_byte_count), "".join(tokens), []
    for offset, token in enumerate(tokens, 1):
        planner.add_frame([TextDelta(0, "content", token)], offset)
        if plan := planner.find_plan():
            planner.record_check(plan)
            checks.append((text[: plan.cut.char_count], text[: plan.lookahead.char_count]))
    return checks


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (["It", " is", " free", "."], "It is free."),
        (["It", " costs", " $4", ".", " Pay"], "It costs $4."),
        (["He said “no", ".”", " So"], "He said “no.”"),
        (["無料です", "。"], "無料です。"),
        (["## Steps", "\n\n"], "## Steps\n\n"),
    ],
)
def test_a_sentence_end_needs_no_lookahead(tokens, expected):
    assert list_checks(tokens) == [(expected, expected)]


@pytest.mark.parametrize(
    "tokens",
    [["It costs $4", ".", "50"], ["Use ya29", ".", "a0Af"], ["\n\n"]],
)
def test_no_cut_falls_inside_a_figure_or_a_key_or_before_any_text(tokens):
    assert list_checks(tokens) == []


def test_a_frame_that_goes_on_after_a_sentence_end_is_only_lookahead():
    tokens = ["Thanks for ", "waiting. Card 4111 11"]
    assert list_checks(tokens) == [("Thanks for ", "".join(tokens))]


def test_text_without_sentence_ends_is_cut_behind_the_lookahead():
    checks = list_checks(["ก" * 4] * 500)
    assert len(checks) > 2
    assert all(len(lookahead) - len(cut) >= LOOKAHEAD_CHARS for cut, lookahead in checks)


def test_another_choice_in_the_middle_of_a_sentence_holds_the_cut():
    planner = PrefixPlanner(0)
    planner.add_frame([TextDelta(1, "content", "Card 4111")], 1)
    planner.add_frame([TextDelta(0, "content", "Hello there. ")], 2)
    assert planner.find_plan() is None


def test_reasoning_that_starts_later_does_not_settle_the_answer():
    planner = PrefixPlanner(0)
    planner.add_frame([TextDelta(0, "content", "Card 4111 1111 ")], 1)
    planner.add_frame([TextDelta(0, "reasoning", "Let me recall. ", is_answer=False)], 2)
    assert planner.find_plan() is None


def test_a_provider_that_is_always_idle_causes_few_checks():
    planner, check_count = PrefixPlanner(100_000), 0
    for offset in range(1, 800):
        planner.add_frame([TextDelta(0, "content", "The parcel left the depot. ")], offset)
        if plan := planner.find_plan(is_idle=True):
            planner.record_check(plan)
            check_count += 1
    assert 16 < check_count < 30


def test_an_idle_provider_does_not_delay_a_finished_sentence():
    planner = PrefixPlanner(0)
    planner.add_frame([TextDelta(0, "content", "This is a long first sentence. ")], 1)
    planner.record_check(planner.find_plan())
    planner.add_frame([TextDelta(0, "content", "Bye. ")], 2)
    assert planner.find_plan() is None
    assert planner.find_plan(is_idle=True).cut.offset == 2


@pytest.mark.parametrize("request_byte_count", [0, 4000, 100_000])
@pytest.mark.parametrize("line", ["The parcel left the depot. ", "total += price\n"])
def test_checked_text_is_linear_in_the_answer(request_byte_count, line):
    for line_count in (50, 500, 5000):
        checks = list_checks(split_tokens(line * line_count), request_byte_count)
        checked_chars = sum(len(text) for check in checks for text in set(check))
        assert checked_chars < 6 * len(line) * line_count
        assert len(checks[-1][0]) > len(line) * line_count / 4
