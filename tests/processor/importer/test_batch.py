from hypothesis import given
from hypothesis import strategies as st

from tests.support.importer import REQUEST, build_response, import_records
from tests.support.strategies import generate_mutations


def build_input(custom_id, question=None):
    body = REQUEST | {"messages": [{"role": "user", "content": question or custom_id}]}
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def build_output(custom_id, response_id=None, status_code=200):
    body = build_response(response_id or f"r-{custom_id}") | {"created": 1799064000}
    response = {"status_code": status_code, "request_id": "req_1", "body": body}
    return {"id": "batch_req_1", "custom_id": custom_id, "response": response, "error": None}


def build_error(custom_id):
    error = {"code": "batch_expired", "message": "Expired."}
    return {"id": "batch_req_1", "custom_id": custom_id, "response": None, "error": error}


IDS = ["q-2", "q-9", "q-10"]
LINES = [*map(build_input, IDS), *map(build_output, IDS)]


def test_each_output_is_joined_with_its_input():
    assert [
        (event.event_id, event.exchange.question, event.metadata, event.created_at.year)
        for event in import_records(*LINES).events
    ] == [(f"r-{custom_id}", custom_id, {"custom_id": custom_id}, 2027) for custom_id in IDS]


@given(st.permutations(LINES + LINES[1::3]))
def test_neither_order_nor_repeated_lines_change_the_result(lines):
    assert import_records(*lines) == import_records(*LINES)


def test_a_failed_call_is_reported_once_and_its_successful_retry_is_imported():
    result = import_records(
        *map(build_input, "abc"),
        build_error("a"),
        build_output("b", status_code=429),
        build_error("c"),
        build_output("c", status_code="200"),
    )
    assert [event.event_id for event in result.events] == ["r-c"]
    assert result.messages == [f"log, line {number}: the call failed" for number in (4, 5, 6)]


def test_a_line_without_its_other_half_is_invalid():
    result = import_records(build_input("a"), build_output("b"))
    assert [message.partition(" has")[0] for message in result.messages] == [
        "log, line 1: no output line",
        "log, line 2: no input line",
    ]
    assert result.summary == "Imported 0 events. Skipped 2 invalid lines."


def test_calls_that_share_an_id_are_not_paired_by_guessing():
    result = import_records(
        *(build_input("a"), build_input("a", "Another question?"), build_output("a")),
        *(build_input("b"), build_output("b"), build_output("b", "another-response")),
    )
    assert result.lines == []
    assert [message.count("one batch at a time") for message in result.messages] == [1, 1, 1]


@given(generate_mutations(build_input("a")), generate_mutations(build_output("a")))
def test_any_lines_give_a_valid_event_or_a_message(input_line, output_line):
    result = import_records(*LINES[::3], input_line, output_line)
    assert len(result.events) + len(result.messages) >= 2
