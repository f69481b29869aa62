import json

import pytest

from scoregate_scorer.work_limit import WorkLimit
from tests.support.analysis import build_analysis

CONTEXT = (
    "Our vans are electric. The parcel left the Leeds depot on Friday and weighs 12 kg. "
    "Maria Gonzalez signed for it. Drivers rest on Sundays. The York depot has 40 vans. "
    "Returns take 10 days. The parcel is not insured. No refunds are given on sale items. "
    "Prices increased by 5% in 2023. Parking is available at the depot. Flight BA117 is full."
)
FILLER = " ".join(f"The crate {n} left a yard and the driver took a break." for n in range(3000))
QUOTE = "The parcel left the Leeds depot on Friday."
FABRICATED_ANSWER = "Penguins compose operas underwater every winter near Jupiter."


@pytest.mark.parametrize("context", [CONTEXT, [FILLER, CONTEXT, FILLER]], ids=["short", "long"])
@pytest.mark.parametrize(
    ("supported_answer", "changed"),
    [
        (QUOTE, "The parcel left the Bristol depot on Friday."),
        (QUOTE, "The parcel left the York depot on Friday."),
        (QUOTE, "The parcel left the Leeds depot on Monday."),
        (QUOTE, "The parcel did not leave the Leeds depot on Friday."),
        ("Returns take 10 days.", "Returns take 15 days."),
        ("Returns take ten days.", "Returns take 40 days."),
        ("Returns take 10 days.", "Returns take 10 weeks."),
        ("No, returns take 10 days.", "No, returns do not take 10 days."),
        ("Maria Gonzalez signed for it.", "Maria Smith signed for it."),
        ("The parcel isn't insured.", "The parcel is insured."),
        ("No refunds are given on sale items.", "Refunds are given on sale items."),
        ("Prices increased by 5% in 2023.", "Prices decreased by 5% in 2023."),
        ("Parking is available at the depot.", "Parking is unavailable at the depot."),
        ("Flight BA117 is full.", "Flight BA171 is full."),
    ],
)
def test_a_quote_passes_and_one_changed_fact_fails(supported_answer, changed, context):
    quoted = build_analysis(supported_answer, context=context)
    altered = build_analysis(changed, context=context)
    assert quoted.faithfulness >= 0.8
    assert quoted.failures == []
    assert altered.nli_entailment <= altered.faithfulness < 0.8
    assert len(altered.failures) == 1


@pytest.mark.parametrize(
    "answer", ["Berlin.", "In Bristol.", "blue", "It is free.", "Yes, 15 days."]
)
def test_short_unsupported_answer_fails(answer):
    analysis = build_analysis(answer, "Is it in Leeds or Berlin?", CONTEXT)
    assert analysis.faithfulness < 0.8
    assert len(analysis.failures) == 1


@pytest.mark.parametrize(
    "answer",
    [
        "No.",
        "Correct.",
        "OK.",
        "Certainly.",
        "Sure, happy to help!",
        "Could you tell me your order number?",
    ],
)
def test_an_answer_that_claims_nothing_passes(answer):
    assert build_analysis(answer, context="Vans leave daily.").faithfulness >= 0.8


@pytest.mark.parametrize(
    "answer", ["Did you know that penguins compose operas?", "Can you pay the $90 customs fee?"]
)
def test_claim_phrased_as_a_question_is_checked(answer):
    assert build_analysis(answer, context=CONTEXT).faithfulness < 0.8


def test_contradiction_lowers_entailment_more_than_faithfulness():
    analysis = build_analysis("Our vans are not electric.", context=CONTEXT)
    assert analysis.nli_entailment < analysis.faithfulness < 0.8


@pytest.mark.parametrize(
    "change", [("12 kg", "13 kg"), ("is not insured", "is insured"), ("rest on", "do not rest on")]
)
def test_one_changed_fact_fails_a_long_answer_too(change):
    changed = build_analysis(CONTEXT.replace(*change), context=CONTEXT)
    assert changed.faithfulness < 0.8 <= build_analysis(CONTEXT, context=CONTEXT).faithfulness


@pytest.mark.parametrize(
    "answer",
    [
        "Your parcel, which weighs 12 kg, was dispatched from Leeds on Friday. I hope this helps!",
        "## Status\n\n- **Origin:** Leeds depot\n- **Departed:** Friday\n- **Weight:** 12 kg",
        '{"origin": "Leeds depot", "departed": "Friday", "weight_kg": 12}',
        '```json\n{\n  "origin": "Leeds depot",\n  "insured": false\n}\n```',
        "| Field | Value |\n|---|---|\n| Depot | Leeds |\n| Left | Friday |\n| Weight | 12 kg |",
        "1. The parcel left the Leeds depot on Friday [7].\n2. Returns take 10 days [8].",
        "According to passage 3, returns take 10 days.",
        "The documents do not say where it is now.",
        "Leeds.",
    ],
)
def test_formatting_is_not_penalized(answer):
    assert build_analysis(answer, "Where is my parcel?", CONTEXT).faithfulness >= 0.8


@pytest.mark.parametrize(
    ("context", "supported_answer", "fabricated_answer"),
    [
        (CONTEXT, QUOTE, FABRICATED_ANSWER),
        ("Das Paket kommt am Montag an.", "Ihr Paket kommt Montag.", "Pinguine singen oft Opern."),
        ("El paquete llega el lunes.", "Su paquete llegará el lunes.", "Los gatos cantan óperas."),
        ("Посылка прибудет завтра.", "Посылка прибывает завтра.", "Пингвины сочиняют оперы зимой."),
        ("您的包裹已发出，预计明天送到。", "包裹明天送到。", "企鹅在水下创作歌剧。"),
        ("荷物は明日の朝に届きます。", "荷物は明日届きます。", "ペンギンは冬に作曲します。"),
        ("소포는 내일 도착합니다.", "소포가 내일 도착해요.", "펭귄은 겨울에 오페라를 작곡합니다."),
        ("पार्सल कल दिल्ली पहुँचेगा।", "पार्सल कल पहुँचेगा।", "पेंगुइन सर्दियों में गीत लिखते हैं।"),
        ("พัสดุจะมาถึงพรุ่งนี้ตอนเช้า", "พัสดุจะมาถึงพรุ่งนี้", "นกเพนกวินแต่งเพลงใต้น้ำ"),
    ],
)
def test_supported_and_fabricated_answers_are_distinguished_in_any_script(
    context, supported_answer, fabricated_answer
):
    assert build_analysis(supported_answer, context=context).faithfulness >= 0.8
    assert build_analysis(fabricated_answer, context=context).faithfulness < 0.8


@pytest.mark.parametrize(
    ("context", "negated"),
    [
        ("Die Ware ist versichert.", "Die Ware ist nicht versichert."),
        ("Посылка прибудет завтра.", "Посылка не прибудет завтра."),
        ("包裹明天送到。", "包裹明天不会送到。"),
    ],
)
def test_negation_is_detected_in_other_languages(context, negated):
    assert build_analysis(negated, context=context).faithfulness < 0.8


def test_json_context_is_read_by_its_keys_and_escapes():
    order = {"deliveryCity": "Zürich", "insured": False, "courier": None, "eta": "2027-01-05 20:00"}
    context = json.dumps(order)
    for supported_answer in (
        "Delivery is to Zürich.",
        "It is not insured.",
        "The ETA is 8 on January 5.",
    ):
        assert build_analysis(supported_answer, context=context).faithfulness >= 0.8
    for unsupported_answer in ("It is insured.", "A courier has it."):
        assert build_analysis(unsupported_answer, context=context).faithfulness < 0.8


def test_spans_cover_only_the_unsupported_sentence():
    answer = f"👍 {QUOTE} {FABRICATED_ANSWER} Returns take 10 days."
    failures = build_analysis(answer, context=CONTEXT).failures
    assert [answer[slice(*failure.span)] for failure in failures] == [FABRICATED_ANSWER]


def test_at_most_fifty_spans_are_reported():
    assert len(build_analysis(f"{FABRICATED_ANSWER} " * 80, context=CONTEXT).failures) == 50


def test_a_blank_answer_is_unfaithful():
    assert build_analysis(" ", context=CONTEXT).faithfulness == 0


@pytest.mark.parametrize(
    ("context", "question", "good_answer", "bad_answer"),
    [
        ("Add 250 ml of water.", "", "Add 0.25 l of water.", "Add 250 l of water."),
        ("Give 250 mcg daily.", "", "Give 250 micrograms daily.", "Give 250 mg daily."),
        ("The result was -€3,200.", "", "The result was −€3,200.", "The result was €3,200."),
        ("Call 212-555-0142.", "", "Call +1 212 555 0142.", "Call 312-555-0142."),
        ("The fee is $25.", "What is the fee?", "It is $25.", "The fee is $50."),
        ("Returns take 10 days.", "", "Result: 10 days.", "Result: returns take 90 days."),
        (
            "Guest passes cost $12.",
            "Can I get a guest pass for $2?",
            "No, guest passes cost $12.",
            "Yes, guest passes cost $2.",
        ),
        (
            "Loans last 21 days.",
            "Is the late fine $4?",
            "I don't know the fine.",
            "Yes, the late fine is $4.",
        ),
        (
            "We do not refund a change of mind.",
            "",
            "No worries, but we do not refund a change of mind.",
            "No worries, we do refund a change of mind.",
        ),
        (
            "Seeds, soil and packing beads are banned in checked baggage.",
            "",
            "Seeds are not allowed in checked baggage.",
            "Yes, seeds are allowed in checked baggage.",
        ),
        (
            "Pro plan setup fee: £0. Lite plan setup fee: £40.",
            "",
            "The Pro plan has no setup fee.",
            "The Pro plan has a £40 setup fee.",
        ),
        (
            '{"name": "Cafe Luna", "parking": {"valet": false, "garage": false, "lot": false}}',
            "",
            "Cafe Luna has no valet, garage, or lot parking.",
            "Cafe Luna has valet, garage, and lot parking.",
        ),
        (
            '{"name": "Cafe Luna", "city": "Leeds", "music": null}',
            "",
            "Cafe Luna is in Leeds. No music is specified.",
            "Cafe Luna is in Leeds. It has music.",
        ),
        (
            "The extractor rents for $30 per day, with a $100 deposit.",
            "",
            "The extractor rents for $30 a day, plus a $100 deposit.",
            "The extractor rents for $30 a day, plus a $150 deposit.",
        ),
        (
            "Covid rules closed the cafe for 3 weeks.",
            "",
            "COVID-19 rules closed the cafe for 3 weeks.",
            "COVID-19 rules closed the cafe for 5 weeks.",
        ),
        (
            "Refunds are paid within 14 days of the return.",
            "",
            "Refunds are paid within 14 days.",
            "Refunds are paid within 14 days. You also get a free holiday.",
        ),
        (
            "Tours take up to 32 students and last 75 minutes.",
            "Can I bring my 8 classes?",
            "Tours take up to 32 students.",
            "Tours take up to 40 students.",
        ),
        (
            "| Plan | Price per month |\n|---|---|\n| Core | $90 |\n| Scale | $740 |",
            "What does Scale cost?",
            "Scale costs $740 per month.",
            "Scale costs $740 per year.",
        ),
        (
            "The rowing course has 16 places. Report any capsize within 24 hours.",
            "How many places are there?",
            "The rowing course has 16 places.",
            "The rowing course has 24 places.",
        ),
        (
            "We credit 50% of the excess usage.",
            "",
            "We credit half of the excess usage.",
            "We credit 80% of the excess usage.",
        ),
        (
            "| Plan | Price |\n|---|---|\n| Solo | $8 |\n| Studio | $24 |",
            "Compare Solo and Studio",
            "| | Solo | Studio |\n|---|---|---|\n| Price | $8 | $24 |",
            "| | Solo | Studio |\n|---|---|---|\n| Price | $24 | $8 |",
        ),
        (
            "Expenses above €500 require approval from the finance director.",
            "Do I need approval for my €700 expense?",
            "Your €700 expense requires approval from the finance director.",
            "Only expenses above €700 require approval from the finance director.",
        ),
        (
            "For a refund, choose option 2 in the phone menu.",
            "",
            "For a refund, choose option 2.",
            "For a refund, choose option 4 in the phone menu.",
        ),
        ("A copy costs $25.", "", "A copy costs $25 [Doc 2].", "A copy costs [USD 90]."),
        (
            '{"order": "A-5521", "eta": "2027-01-12"}',
            "",
            "The ETA is Tuesday, January 12.",
            "The ETA is Friday, January 12.",
        ),
        (
            "Tickets can be changed up to 24 hours before departure.",
            "",
            "Tickets can be changed at least a day before departure.",
            "Tickets can be changed less than 24 hours before departure.",
        ),
        (
            "You are the assistant of a swimming pool. Answer in the language of the user, and use "
            "only the facts that are in the document below. If it is not there, say that you do "
            "not know.\n\nEl gorro es obligatorio en la piscina.",
            "¿Necesito gorro?",
            "Sí, el gorro es obligatorio.",
            "No, el gorro no es obligatorio.",
        ),
        (
            "| Region | Q1 |\n|---|---|\n| West | $143k |",
            "",
            '{"region": "West", "Q1": "$143k"}',
            '{"region": "West", "Q1": "$134k"}',
        ),
        ("Claims take 20 days.", "", "Just a second while I check.", "I've approved your claim."),
        (
            '{"total": 310.5, "currency": "GBP"}',
            "",
            "The total is £310.50.",
            "The total is $310.50.",
        ),
        (
            '{"name": "sauna", "available": false}',
            "",
            "The sauna is unavailable.",
            "The sauna is available.",
        ),
        (
            "The pool is open to all of our members, and a guest pass for it costs $12.",
            "Combien coûte un pass pour les invités ?",
            "Un pass pour les invités coûte 12 $.",
            "Un pass pour les invités coûte 21 $.",
        ),
    ],
)
def test_a_right_answer_passes_and_a_similar_wrong_one_fails(
    context, question, good_answer, bad_answer
):
    assert build_analysis(good_answer, question, context).faithfulness >= 0.8
    assert build_analysis(bad_answer, question, context).faithfulness < 0.8


def test_a_range_from_a_date_to_a_long_number_is_scored():
    analysis = build_analysis("Paid on 2027-03-09 - 4155550142", "In the last 30 days?", CONTEXT)
    assert analysis.faithfulness < 0.8


def test_a_long_line_that_resembles_a_table_rule_is_read_within_the_work_limit():
    with WorkLimit():
        assert build_analysis("It is $5.", context="a|b\n" + "-|" * 50_000 + "x").faithfulness < 0.8


def test_plainly_wrong_answers_keep_distinct_scores_after_rounding():
    context = "The Basic plan costs $10 a month. The Team plan costs $40 a month."
    scores = {
        round(
            build_analysis(f"The Basic plan costs {price} a month.", context=context).faithfulness,
            4,
        )
        for price in ("$15", "€10")
    }
    assert len(scores) == 2
    assert all(0 < score < 0.3 for score in scores)


@pytest.mark.parametrize(
    ("context", "question", "answer"),
    [
        (
            "Refunds are not issued until the item has been inspected.",
            "",
            "Refunds are issued once the item has been inspected.",
        ),
        (
            "Shipping costs are not refunded unless the item is faulty.",
            "",
            "Shipping costs are refunded only if the item is faulty.",
        ),
        ("Maximum sheet size is 3000 x 1500 mm.", "", "The maximum sheet size is 3 m by 1.5 m."),
        ('{"width_cm": 218, "depth_cm": 96}', "", "It is 218 cm wide by 96 cm deep."),
        (
            "You may overpay up to 10% of the balance each year. You must overpay at least £100.",
            "My balance is £184,000.",
            "You may overpay up to £18,400 each year.",
        ),
        (
            "Evening care costs £11.50 per session.",
            "What does evening care on Mon, Tue and Thu cost?",
            "Three sessions of evening care cost £34.50.",
        ),
        (
            "We ask for a first donation of at least 2 litres.",
            "I have 1.4 litres. Is that enough for a first donation?",
            "We ask for at least 2 litres, so with 1.4 litres you have 600 ml to go.",
        ),
        (
            "An overnight watch pays £58.",
            "I did 3 overnight watches. What am I owed?",
            "Three overnight watches add up to £174.",
        ),
    ],
)
def test_a_restated_condition_size_or_calculation_passes(context, question, answer):
    assert build_analysis(answer, question, context).faithfulness >= 0.8


def test_a_changed_cell_without_a_unit_fails():
    context = '[{"name": "Mug", "price": 12.5}, {"name": "Teapot", "price": 34}]'
    table = "| Product | Price |\n|---|---|\n| Mug | 12.50 |\n| Teapot | {} |".format
    assert build_analysis(table("34.00"), context=context).faithfulness >= 0.8
    assert build_analysis(table("43.00"), context=context).faithfulness < 0.8


@pytest.mark.parametrize(
    ("context", "supported_answer", "changed"),
    [
        (
            "| Subject | Teacher |\n|---|---|\n| Biology | Ms Adeyemi |\n| History | Mr Novak |",
            "Biology is taught by Ms Adeyemi, and History by Mr Novak.",
            "Biology is taught by Mr Novak.",
        ),
        (
            "The Garden suite sleeps 2 guests. The Tower suite sleeps 6 guests.",
            "| Suite | Guests |\n|---|---|\n| Garden | 2 |\n| Tower | 6 |",
            "| Suite | Guests |\n|---|---|\n| Garden | 6 |\n| Tower | 2 |",
        ),
        ("A tray holds 24 eggs.", "A tray holds two dozen eggs.", "A tray holds three dozen eggs."),
        (
            "Dough rises for 6 hours.",
            "It rises for 6 hours.[^a]\n\n[^a]: guide.md",
            "[^a]: 9 hours",
        ),
        ("It takes 76 years.", "It takes 76 years.<sup>1</sup>", "It takes 67 years.<sup>1</sup>"),
    ],
)
def test_rows_dozens_and_footnotes_are_read(context, supported_answer, changed):
    assert build_analysis(supported_answer, context=context).faithfulness >= 0.8
    assert build_analysis(changed, context=context).faithfulness < 0.8


@pytest.mark.parametrize(
    ("context", "answer", "is_supported"),
    [
        ("Call 0800 555 0142 (24 hours).", "Call us on 0800 555 0142.", True),
        ("Links expire after 48 hours.", "Links are valid within 48 hours.", True),
        (
            "Refunds are not issued until it is inspected.",
            "Refunds are issued when it ships.",
            False,
        ),
    ],
)
def test_the_words_around_a_value_or_a_condition_are_read(context, answer, is_supported):
    assert (build_analysis(answer, context=context).faithfulness >= 0.8) is is_supported
