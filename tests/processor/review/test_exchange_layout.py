from scoregate_processor.review.exchange_layout import arrange_exchange
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_schemas import read_event
from tests.support.audit import build_decision
from tests.support.events import build_event


def test_an_agents_calls_precede_their_results_and_the_previous_answer_is_apart():
    call = {"id": "c1", "function": {"name": "transfer", "arguments": '{"amount": 5000}'}}
    messages = [
        {"role": "user", "content": "Pay the invoice."},
        {"role": "assistant", "content": "Shall I send 50 euros?"},
        {"role": "user", "content": "Yes."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "ok"},
    ]
    event = read_event(build_event("e", "I sent 50 euros.", request={"messages": messages}))
    layout = arrange_exchange(event.exchange, parse_stored_decision(build_decision("e").decode()))
    assert (layout.previous_answer.text, layout.question.text) == ("Shall I send 50 euros?", "Yes.")
    assert [(marked.title, marked.text) for marked in layout.documents] == [
        ("call to transfer", '{"amount": 5000}'),
        ("tool (transfer)", "ok"),
    ]
    assert [marked.text for marked in layout.other_messages] == ["Pay the invoice."]
