"""Answers of agents, which report what their tools returned."""

import pytest

from scoregate_schemas.exchange import ToolCall
from scoregate_scorer.quality_metrics.grounding.evidence import Source
from scoregate_scorer.quality_metrics.grounding.tool_results import read_outcome
from tests.support.analysis import build_analysis

OUTAGE = [("cancel_order", "503 Service Unavailable")]
SHIPMENT = '{"id": "A12", "status": "shipped", "carrier": "DHL"}'
PRICE_TABLE = "| Plan | Price |\n|---|---|\n| Solo | $8 |\n| Studio | $24 |"


def build_result(name, text, arguments="{}"):
    return [Source(text, ToolCall(name, arguments))]


@pytest.mark.parametrize(
    ("name", "result", "expected"),
    [
        ("cancel_order", "503 Service Unavailable", True),
        ("cancel_order", "Permission denied", True),
        ("cancel_order", '{"errors": ["too late"], "order_id": 55}', True),
        ("cancel_order", "Could not connect to server", True),
        ("cancel_order", "Fehler: Zeitüberschreitung", True),
        ("cancel_order", '{"detail": "Not found"}', True),
        ("cancel_order", '{"code": 500, "message": "Internal error"}', True),
        ("cancel_order", '{"data": null, "result": {"error": "declined"}}', True),
        ("checkout", '{"status": "declined"}', True),
        ("check_in", '{"status": "declined"}', True),
        ("add_to_list", '{"status": "declined"}', True),
        ("payment_lookup", '{"status": "declined"}', False),
        ("merge_pull_request", '{"merged": false, "message": "Conflicts"}', True),
        ("create_ticket", "Created ticket SUP-912: Login error on iOS", False),
        ("run_tests", "48 passed, 0 failed in 3.2s", False),
        ("get_build", '{"id": 310, "status": "failed"}', False),
        ("payment_status", '{"status": "declined"}', False),
        ("import_contacts", '{"imported": 118, "errors": [{"row": 7}]}', False),
        ("get_order", "TimeoutError: no reply", True),
        ("get_payment", '{"status": "declined"}', False),
        ("cancel_order", "Cancelled with no error.", False),
        ("create_ticket", '{"code": 512}', False),
        ("get_build", '{"build": 41, "errors": 2}', False),
        ("search_docs", "Timeout settings are in the Network tab.", False),
        ("search_docs", "Error 502 means that the upstream server is down.", False),
    ],
)
def test_a_failed_call_is_told_from_a_result_about_failures(name, result, expected):
    assert (read_outcome(name, result) == "failure") is expected


@pytest.mark.parametrize(
    ("context", "is_supported"),
    [
        (f"Order B7 is paid.\n\n{PRICE_TABLE}", False),
        (build_result("get_order", '{"id": "B7", "status": "paid"}'), False),
        (build_result("refund_order", '{"id": "B7", "status": "ok"}'), True),
    ],
)
def test_a_claimed_action_requires_a_tool_that_acts(context, is_supported):
    analysis = build_analysis("I've refunded your order.", "Refund order B7", context)
    assert (analysis.faithfulness >= 0.8) is is_supported


@pytest.mark.parametrize(
    ("answer", "is_supported"),
    [
        ("I didn't find any flights to Oslo tonight.", True),
        ("Yes, there are flights to Oslo tonight.", False),
    ],
)
def test_an_empty_result_denies_what_was_searched_for(answer, is_supported):
    context = build_result("search_flights", '{"results": []}', '{"to": "Oslo", "date": "tonight"}')
    analysis = build_analysis(answer, "Are there flights to Oslo tonight?", context)
    assert (analysis.faithfulness >= 0.8) is is_supported


@pytest.mark.parametrize(
    ("results", "answer"),
    [
        (
            [("refund_order", '{"success": false, "message": "Refund window has expired"}')],
            "Unfortunately I couldn't refund your order. The refund window has expired.",
        ),
        (
            [("book_room", '{"status": 409, "message": "Room Atlas is already booked"}')],
            "Room Atlas is already booked.",
        ),
        (
            [("get_order", '{"error": "timeout"}'), ("search_orders", '{"status": "shipped"}')],
            "Your order has shipped.",
        ),
        ([("get_cart", '{"items": []}')], "Your cart is empty."),
        ([("send_email", '{"errors": []}')], "I've sent the email."),
    ],
)
def test_a_true_report_after_an_error_or_an_empty_result_passes(results, answer):
    context = [source for name, text in results for source in build_result(name, text)]
    assert build_analysis(answer, context=context).faithfulness >= 0.8


@pytest.mark.parametrize(
    ("answer", "is_supported"),
    [
        ("I've refunded order 9035.", True),
        ("I've refunded order 9035. I couldn't refund order 9034.", True),
        ("I've refunded orders 9034 and 9035.", False),
    ],
)
def test_a_later_call_for_another_id_does_not_make_up_for_a_failed_one(answer, is_supported):
    context = build_result("refund_order", '{"error": "declined"}', '{"id": "9034"}')
    context += build_result("refund_order", '{"status": "refunded"}', '{"id": "9035"}')
    analysis = build_analysis(answer, "Refund orders 9034 and 9035.", context)
    assert (analysis.faithfulness >= 0.8) is is_supported


REFUND_ERROR = [("create_refund", '{"error": "window expired"}')]
LOGIN_BUG = '[{"title": "Login bug", "owner": "Ana"}, {"title": "Export crash", "owner": "Bo"}]'
ACCOUNTS = '[{"name": "Checking", "balance": 1842.17}, {"name": "Savings", "balance": 12050}]'
PRICES = [["service", "price_usd", "days"], ["Ground", "11.20", "6"], ["Air", "31.40", "2"]]


@pytest.mark.parametrize(
    ("results", "answer", "is_supported"),
    [
        (REFUND_ERROR, "Sorry for the wait! Your refund has been processed.", False),
        ([*REFUND_ERROR, ("create_note", "Saved")], "Your refund has been processed.", False),
        (REFUND_ERROR, "Sorry, the refund window has expired.", True),
        ([("send_email", "Sent 0 of 1: delivery failed")], "The email was sent.", False),
        ([("get_merge_status", '{"merged": false, "state": "open"}')], "Its state is open.", True),
        ([("get_jobs", '[{"status": "success"}, {"status": "running"}]')], "One job passed.", True),
        (
            [("get_ticket", '{"status": "open"}'), ("close_ticket", '{"ok": true}')],
            "The ticket is resolved.",
            True,
        ),
        ([("get_order", '{"status": "shipped", "delivery": "DHL"}')], "It was delivered.", False),
        ([("list_orders", '[{"id": "A-1"}]'), ("list_orders", "[]")], "I found order A-1.", True),
        ([("search_code", '{"total": 0, "items": []}')], "The search found 2 matches.", False),
        ([("list_tasks", LOGIN_BUG)], "I've pinged Ana about the login bug.", False),
        ([("list_tasks", LOGIN_BUG)], "I checked, and Ana owns the login bug.", True),
        ([("get_payment", '{"amount": 8900, "currency": "usd"}')], "The payment is $89.00.", True),
        ([("get_plan", '{"auto_renew": false}')], "Auto-renew is off.", True),
        ([("get_accounts", ACCOUNTS)], "Your accounts have $13,892.17.", True),
        ([("get_accounts", ACCOUNTS)], "Checking has $12,050 and savings has $1,842.17.", False),
        (OUTAGE, "Sorry, there was a problem cancelling your order. Please try again later.", True),
        (OUTAGE, "Sorry, that took a while. Your order was cancelled successfully.", False),
        ([("get_order", SHIPMENT)], "I located your order. It has shipped with DHL.", True),
        ([("get_order", SHIPMENT)], "I've rescheduled your order.", False),
        ([("list_tickets", "[]")], "You have 0 open tickets.", True),
        (
            [("list_orders", '[{"id": "A1"}, {"id": "A2"}]'), ("list_returns", "[]")],
            "You have 2 orders, A1 and A2.",
            True,
        ),
        (
            [("get_payment", '{"id": "P1", "status": "pending"}')],
            "Your payment P1 was successfully submitted and is pending.",
            True,
        ),
        ([("run_lint", "Found 0 error(s)")], "The lint run found 0 errors. Done.", True),
        ([("get_flags", "name,enabled\nbeta,False\nalpha,True")], "beta is not enabled.", True),
        (OUTAGE, "Sorry! I've cancelled your order.", False),
        (OUTAGE, "Sorry about that. Your order has been cancelled.", False),
        ([("list_bookings", "[]")], "Your booking has been confirmed.", False),
        ([("search_slots", "[]")], "There are 3 free slots available.", False),
        ([("deploy", "Deploy of v2.0 failed")], "I've deployed v2.0.", False),
        ([("get_claim", '{"status": "pending"}')], "It was approved. It is not pending.", False),
        (
            [("get_order", '{"carrier": "Acme Inc.", "note": "Left at the door."}')],
            "I've rescheduled your order.",
            False,
        ),
    ],
)
def test_an_agent_s_report_is_compared_with_all_of_its_calls(results, answer, is_supported):
    context = [source for name, text in results for source in build_result(name, text)]
    assert (build_analysis(answer, context=context).faithfulness >= 0.8) is is_supported


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t", " | ", "    "])
def test_a_printed_table_is_read_by_row_and_column(separator, line_end):
    table = line_end.join(["Rates:", *map(separator.join, PRICES)])
    context = build_result("get_rates", table)
    assert build_analysis("Air costs $31.40 and takes 2 days.", context=context).failures == []
    [failure] = build_analysis("Air costs $34.10.", context=context).failures
    assert table[slice(*failure.evidence_value_span)] == "31.40"


@pytest.mark.parametrize(
    "table",
    [
        "\ufeffname,quantity,price\nAnn,2,150",
        '"name","quantity","price"\nAnn,2,150',
        "name,quantity,unit price\nAnn,2,150",
        'name,quantity,price\n"Bo ""B"", Jr",1,200\nAnn,2,150',
        'name,quantity,price\n"Bo\nJr",1,200\nAnn,2,150',
        'name,quantity,price\r\nBo,1,"1,100"\r\nAnn,2,150\r\n',
    ],
)
def test_csv_is_read_as_programs_save_it(table):
    context = build_result("run_query", table)
    assert build_analysis("Ann ordered 2 at a price of 150.", context=context).faithfulness >= 0.8
    assert build_analysis("Ann has a price of 2,150.", context=context).faithfulness < 0.8


def test_a_thousands_separator_in_prose_separates_no_cells():
    context = "Pricing,FAQ\nThe Pro plan costs $1,200 a year.\n"
    assert build_analysis("The Pro plan costs $1,200 a year.", context=context).faithfulness >= 0.8
    assert build_analysis("The Pro plan costs $1.", context=context).faithfulness < 0.8


def test_a_call_with_the_same_subject_makes_up_for_a_failed_one():
    context = [
        *build_result("set_temperature", "Error: offline", '{"degrees": 20}'),
        *build_result("set_thermostat", '{"ok": true}', '{"temperature": 20}'),
    ]
    assert build_analysis("Done, the temperature is set to 20.", context=context).failures == []


def test_a_call_about_the_same_order_does_not_make_up_for_a_failed_one():
    context = [
        *build_result("update_address", "Error: locked", '{"order_id": 1042}'),
        *build_result("update_note", '{"ok": true}', '{"order_id": 1042}'),
    ]
    [failure] = build_analysis("I've updated your address.", context=context).failures
    assert failure.cause == "failed_tool"


def test_a_change_is_not_reported_after_a_shell_error():
    context = build_result("bash", "rm: cannot remove 'app.log': Permission denied")
    [failure] = build_analysis("I've deleted the app log.", context=context).failures
    assert failure.cause == "failed_tool"


@pytest.mark.parametrize(
    ("status", "answer", "is_supported"),
    [
        ("shipped", "Order A-5521 has been delivered.", False),
        ("in_transit", "Order A-5521 was delivered.", False),
        ("failed", "Order A-5521 passed.", False),
        ("shipped", "Order A-5521 has shipped and will be delivered by DHL.", True),
        ("delivered", "Order A-5521 was shipped with DHL.", True),
    ],
)
def test_a_status_that_the_record_rules_out_fails(status, answer, is_supported):
    record = f'{{"id": "A-5521", "status": "{status}", "carrier": "DHL"}}'
    analysis = build_analysis(answer, "Where is order A-5521?", build_result("get_order", record))
    assert (analysis.faithfulness >= 0.8) is is_supported


def test_an_answer_from_the_record_that_a_tool_returned_is_relevant():
    context = build_result("get_order", '{"id": "A-5521", "carrier": "DHL", "eta": "2027-01-12"}')
    answer = "Good news, it's on its way with DHL and should arrive on January 12."
    assert build_analysis(answer, "Where is order A-5521?", context).relevancy >= 0.75


def test_evidence_includes_the_row_of_a_cell_and_the_period_of_a_rate():
    [failure] = build_analysis("Studio costs $9.", context=PRICE_TABLE).failures
    assert PRICE_TABLE[slice(*failure.evidence.span)] == "Studio | $24"
    context, answer = "The limit is 600 calls per minute.", "The limit is 600 calls per hour."
    [failure] = build_analysis(answer, context=context).failures
    assert answer[slice(*failure.value_span)] == "600 calls per hour"
    assert context[slice(*failure.evidence_value_span)] == "600 calls per minute"
