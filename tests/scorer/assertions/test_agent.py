import pytest

from tests.support.assertions import get_config_error, get_status, run_assertion

USED, ORDER, COUNT = (f"trajectory:{n}" for n in ("tool-used", "tool-sequence", "step-count"))


def build_trajectory_request(*trajectory):
    return {"verdictan": {"trajectory": list(trajectory)}}


def build_trace_request(*spans):
    return {"verdictan": {"trace": {"spans": list(spans)}}}


def test_steps_come_from_the_conversation_and_this_turn():
    earlier, now = ({"tool_calls": [{"function": {"name": name}}]} for name in "ab")
    request = {"messages": [{"role": "assistant", **earlier}]}
    assert get_status(ORDER, {"message": now}, request, tools=["a", "b"]) == "passed"
    assert (
        get_status(USED, {"message": now}, request | build_trajectory_request(), tools=["a"])
        == "failed"
    )


def test_only_tool_steps_are_tools_and_names_match_whole():
    request = build_trajectory_request(
        {"type": "thought", "name": "a"}, {"type": "tool_call", "tool": "b"}, "cc"
    )
    assert run_assertion(USED, "x", request, tools=["a", "b", "c"])["details"] == {
        "missing": ["a", "c"]
    }
    assert get_status(USED, "x", request, tools=["a", "b"], match_all=False) == "passed"
    assert get_status(COUNT, "x", request, step_type="tool", min=2, max=2) == "passed"
    assert get_status(COUNT, "x", request, pattern="^c", max=0) == "failed"


@pytest.mark.parametrize(
    ("used", "expected_tools", "with_gaps", "without"),
    [("axb", "ab", True, False), ("aabx", "ab", True, True), ("ab", "aab", False, False)],
)
def test_tool_sequence_with_and_without_gaps(used, expected_tools, with_gaps, without):
    for gaps, should_pass in ((True, with_gaps), (False, without)):
        assert (
            run_assertion(
                ORDER,
                "x",
                build_trajectory_request(*used),
                tools=[*expected_tools],
                allow_gaps=gaps,
            )["passed"]
            is should_pass
        )


@pytest.mark.parametrize("trajectory", ["a", [7]])
def test_a_malformed_trajectory_is_an_error(trajectory):
    assert (
        get_status(f"not-{USED}", "x", {"verdictan": {"trajectory": trajectory}}, tools="a")
        == "error"
    )


@pytest.mark.parametrize(
    ("pattern", "count"), [("*llm*", 2), ("llm.*", 2), ("^llm", 1), ("llm*", 1), ("*", 3)]
)
def test_names_match_a_wildcard_or_a_regular_expression(pattern, count):
    request = build_trace_request({"name": "llm.call"}, {"name": "my llm"}, {"name": "poll"})
    entry = run_assertion("trace-span-count", "x", request, name_pattern=pattern, max=9)
    assert entry["details"] == {"count": count}


@pytest.mark.parametrize(("percentile", "ms"), [(95, 19), (100, 20), (50, 10), (0, 1)])
def test_percentile_uses_nearest_rank(percentile, ms):
    request = build_trace_request(*({"duration_ms": n} for n in range(20, 0, -1)))
    entry = run_assertion(
        "trace-span-duration", "x", request, percentile=percentile, min_ms=ms, max_ms=ms
    )
    assert entry["passed"]


@pytest.mark.parametrize(
    "request_",
    [{}, build_trace_request(), build_trace_request({"name": "open"}), build_trace_request(7)],
)
def test_missing_durations_are_an_error(request_):
    assert get_status("trace-span-duration", "x", request_, max_ms=5) == "error"


def test_errors_in_any_spelling_are_counted():
    failed = ["ERROR", "STATUS_CODE_ERROR", {"code": 2}, 503]
    request = build_trace_request(*({"status": s} for s in [*failed, "ok", None, {"code": 1}, 200]))
    assert run_assertion("trace-error-spans", "x", request)["details"] == {"errors": 4}
    assert get_status("trace-error-spans", "x", request, max_errors=4) == "passed"


def test_unbounded_counts_and_bad_patterns_are_rejected():
    for type_name in (COUNT, "trace-span-count", "trace-span-duration"):
        assert "cannot fail" in get_config_error(type_name)
    assert "name_pattern" in get_config_error("trace-error-spans", name_pattern="(")


def test_steps_count_within_the_current_user_turn_by_default():
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "wire"}}]}
    request = {"messages": [call, call, {"role": "user", "content": "Thanks"}]}
    for type_name, config in ((f"not-{USED}", {"tools": ["wire"]}), (COUNT, {"max": 1})):
        assert get_status(type_name, "x", request, **config) == "passed"
        assert get_status(type_name, "x", request, scope="conversation", **config) == "failed"


def test_negated_tool_list_bans_each_tool_unless_match_all_is_set():
    request = build_trajectory_request("a")
    assert get_status(f"not-{USED}", "x", request, tools=["a", "b"]) == "failed"
    assert get_status(f"not-{USED}", "x", request, tools=["a", "b"], match_all=True) == "passed"
