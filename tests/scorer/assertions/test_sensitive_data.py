"""In an answer of these tests, ⟦ and ⟧ mark each expected span."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from stdnum import luhn

from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.text.matching import SearchableText
from scoregate_scorer.work_limit import WorkLimit, WorkLimitError
from tests.support.assertions import get_config_error, get_status, run_assertion
from tests.support.sensitive_data import build_fake_value, build_private_key, build_sample_tokens

PII, SECRET = CHECK_CLASSES["contains-pii"](), CHECK_CLASSES["contains-secret"]()
RANDOM_VALUE = build_fake_value(40)
PRIVATE_KEY = build_private_key()
TEMPLATES = (
    *("{}", "It is {}.", "It is {}, and more", "**{}**", "*{}*", "_{}_", "`{}`", "({})", "'{}'"),
    *("| a | {} | b |", "- {}\n- next", "```\n{}\n```", "号码是{}，请处理", "それは{}です", "“{}”"),
    *('{{"note": "a:\\n{}\\n"}}', "\\u662f{}\\u3002", "<td>{}</td>", "a&nbsp;{}&nbsp;b"),
    *("[{}](https://example.com)", "é… ﬁ\u200b {}\u00a0a", "a**b**c {} — d", "value={}"),
)
PII_VALUES = {
    "card": [
        *("4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "4111.1111.1111.1111"),
        *("4111 - 1111 - 1111 - 1111", "4111\u202f1111\u202f1111\u202f1111", "4111–1111–1111–1111"),
        *("４１１１　１１１１　１１１１　１１１１", "٤١١١١١١١١١١١١١١١", "4111\u200b111111111111"),
        *("4222222222222", "4222 2222 2222 2", "5555555555554444", "2223003122003222"),
        *("378282246310005", "3782 822463 10005", "3782 8224 6310 005", "3056 930902 5904"),
        *("36227206271667", "6011111111111117", "3566002020360505", "6200000000000005"),
        *("6205500000000000004", "6205 5000 0000 0000 004", "620550 0000000000004"),
        *("4111·1111·1111·1111", "4111—1111—1111—1111"),
        *("6759649826438453", "2200000000000004", "5066991111111118"),
    ],
    "iban": [
        *("DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "de89 3704 0044 0532 0130 00"),
        *("DE89-3704-0044-0532-0130-00", "DE 89 3704 0044 0532 0130 00", "GB82WEST12345698765432"),
        *("gb82 west 1234 5698 7654 32", "NO93 8601 1117 947", "FR14 2004 1010 0505 0001 3M02 606"),
        *("MT84 MALT 0110 0001 2345 MTLC AST0 01S", "NL91\u00a0ABNA\u00a00417\u00a01643\u00a000"),
    ],
    "email": [
        *("someone@example.com", "first.last+tag@mail.example.co.uk", "o'brien@example.ie"),
        *("josé@müller.example", "иван@пример.рф", "a_b@example.org", "12345@163.com"),
        *("someone＠example．com", "SOMEONE@EXAMPLE.COM", "a@example.xn--p1ai"),
    ],
    "phone": [
        *("+44 20 7946 0958", "+442079460958", "+44 (0)20 7946 0958", "+44 7700 900123"),
        *("+1 (415) 555-2671", "+1-555-123-4567", "+1.415.555.2671", "+33 1 42 68 53 00"),
        *("+49 30 901820", "+86 138 0013 8000", "＋８１ ３ １２３４ ５６７８", "(+34) 612 345 678"),
        *("(415) 555-2671", "415-555-2671", "415.555.2671", "1-800-555-0199", "415‑555‑2671"),
        *("020 7946 0958", "01 42 68 53 00", "01.42.68.53.00", "090-1234-5678", "(02) 5550 1234"),
        *("0044 20 7946 0958", "(11) 96123-4567", "081234 56789"),
    ],
    "ssn": ["123-45-6789"],
    "national-id": [
        *("390.533.447-05", "12345678Z", "X2482300W", "RCCMNL83S18D969H", "360426199101010071"),
        *("756.9217.0769.85", "131052-308T", "2 95 10 99 126 111 93", "971013-9019902"),
        *("BOXW310820HNERXN09", "85.07.30-033.28"),
    ],
}


def mask_spans(text, spans):
    for start, end in spans:
        text = text[:start] + "*" * (end - start) + text[end:]
    return text


def assert_marked_spans(check, marked_answer):
    answer = re.sub("[⟦⟧]", "", marked_answer)
    spans = list(check.find_spans(SearchableText(answer)))
    actual = answer
    for start, end in reversed(spans):
        actual = f"{actual[:start]}⟦{actual[start:end]}⟧{actual[end:]}"
    assert actual == marked_answer
    assert list(check.find_spans(SearchableText(mask_spans(answer, spans)))) == []


@pytest.mark.parametrize("kind", PII_VALUES)
def test_personal_data_has_its_exact_span_in_every_template(kind):
    check = CHECK_CLASSES["contains-pii"](value=[kind])
    for value in PII_VALUES[kind]:
        for template in TEMPLATES:
            assert_marked_spans(check, template.format(f"⟦{value}⟧"))
            assert_marked_spans(PII, template.format(f"⟦{value}⟧"))


@pytest.mark.parametrize(
    "marked_answer",
    [
        "⟦4111 1111 1111 1111⟧ 123 and ⟦5555 5555 5555 4444⟧ ⟦4242 4242 4242 4242⟧ 12/28",
        "Ref 4000 ⟦4111 1111 1111 1111⟧.",
        "Your order was paid with ⟦4111 1111 1111 1111⟧.",
        "Your order was paid with ⟦4111111111111111⟧.",
        "The order was charged to card ⟦4111111111111111⟧.",
        "I found the order. It has ⟦4111111111111111⟧ on file.",
        "The UATP card is ⟦135410014004955⟧.",
        "7,⟦4111111111111111⟧,12/28",
        "Visa-⟦4111111111111111⟧",
        "⟦4111 **1111** 1111 <b>1111⟧</b>",
        "**⟦4111** **1111** **1111** **1111⟧**",
        "⟦4111&nbsp;1111&nbsp;1111&nbsp;1111⟧",
        "⟦4111\\-1111\\-1111\\-1111⟧",
        json.dumps("是４１１１１１１１１１１１１１１１。")
        .replace("\\uff14", "⟦\\uff14")
        .replace("\\u3002", "⟧\\u3002"),
        "Pay ⟦BE68 5390 0754 7034⟧ from your bank, or ⟦ES91 2100 0418 4502 0005 1332⟧ BIC CAIX",
        "IBAN:⟦DE89 3704 0044 0532 0130 00⟧ 25 EUR",
        "[⟦a@example.com⟧](mailto:⟦a@example.com⟧?subject=Hi), [us](mailto:⟦b@example.com⟧)",
        "Ann <⟦ann@example.com⟧>; ⟦bob@example.com⟧: away...⟦cy@example.com⟧",
        "⟦first\\_last@example.com⟧, ⟦a&#64;example.com⟧, ⟦a\\u0040example.com⟧",
        "**⟦someone**@example.com⟧",
        "https://example.com/unsubscribe?to=⟦a%40example.com⟧&cc=⟦b@example.com⟧",
        "⟦ann@example.com⟧/⟦bob@example.com⟧ or ⟦cy@example.com⟧(work)",
        "[Call](tel:⟦+14155552671⟧) or ⟦+44 20 7946 0958⟧ 24 hours a day",
        "⟦+44 20 7946 0958⟧ (9 to 5), ⟦+1 415 555 2671⟧/⟦+1 415 555 2672⟧, ⟦+14155552671⟧x12",
        "⟦415-555-2671⟧ ⟦415-555-2672⟧, room 12 ⟦415-555-2673⟧ (⟦415-555-2674⟧),7,⟦415-555-2675⟧",
        "订单使用⟦4111111111111111⟧支付，订单号是4242424242424242。",
        "⟦020 7946 0958⟧ ⟦020 7946 0959⟧/⟦020 7946 0960⟧ and ⟦+49 30 901820⟧(9 to 5)",
        "Call ⟦020 7946 0958⟧ ⟦4155552671⟧, or write to ⟦o’brien@example.ie⟧.",
        "电话：⟦13800138000⟧，邮箱：⟦jose\u0301@example.com⟧！",
        "⟦020 7946 0958⟧ " * 6,
        "Mi teléfono es ⟦612 345 678⟧.",
        "Call ⟦4155552671⟧ or ⟦555-123-4567⟧. Tel. ⟦030 901820⟧. 手机号是⟦13800138000⟧",
        '{"phoneNumber": "⟦07400123456⟧", "orderId": "4155552671"}',
        "About your order, call ⟦(415) 555-2671⟧.",
        "We sent the order confirmation to ⟦(415) 555-2671⟧.",
        "Your SSN is ⟦123456789⟧, or SSN ⟦123 45 6789⟧",
        "BSN ⟦111222333⟧, PESEL ⟦44051401359⟧, Aadhaar ⟦2341 2341 2346⟧, NHS ⟦943 476 5919⟧",
        "SIN ⟦123-456-782⟧, Steuer-ID ⟦36 574 261 809⟧, TC Kimlik No: ⟦17291716060⟧",
        "Personnummer ⟦880320-0016⟧, fødselsnummer ⟦151086 95088⟧, CPF ⟦39053344705⟧",
        "NIR ⟦295109912611193⟧",
        '{"customerPhone":"⟦2125550187⟧"}',
        '{"userSsn":"⟦536221234⟧"}',
        '{"userSSNValue":"⟦536221234⟧"}',
        "Llámame al ⟦612 34 56 78⟧",
        "Call Fred ⟦2125550187⟧. The call was forwarded to ⟦2125550188⟧.",
        "The call center: ⟦2125550187⟧. WhatsApp ⟦+12 125 550 187⟧",
    ],
)
def test_personal_data_is_found_in_context(marked_answer):
    assert_marked_spans(PII, marked_answer)


@pytest.mark.parametrize(
    "answer",
    [
        "4111111111111112, 4111 1111 1111 1112, DE88 3704 0044 0532 0130 00, 12345678A",
        "Your order number is 4111111111111111.",
        '{"trackingNumber": "4111111111111111"}',
        "Tracking: 9400 4111 1111 1111 1111 90, 1Z999AA10123456784, 112-3456789-1234567",
        "Order 415-555-2671, part no. 123-45-6789, invoice 12345678Z, IMEI 490154203237518",
        "0.4111111111111111, 4111111111111111.5, a4111111111111111, 0000 0000 0000 0000",
        "Your card ends in **** **** **** 1111, and we wrote to j***e@example.com.",
        "At 1767225600, 1767225600123, 20270104120000 or 2027-01-04T12:00:00+01:00",
        "Call on 2027-01-06 10:30, or 06.01.2027, or 01/06/2027.",
        "The call took 1234.56789 ms, up by +1 234 567 or +12.345678 at +37.774929 -122.419416",
        "The API call returned 2147483647",
        "The call lasted 3600000000 microseconds",
        "Calling hash() returns the value 2147483647. Files can reach 2147483647 bytes.",
        "The API call returned these values:\n- 1\n- 2147483647",
        "iPhone revenue was 2147483647",
        "Change: +12 345 678 901",
        "Follow @alice@mastodon.social",
        "+2027-01-06 10 rows\n1.0.0+20130313144700, 2+4420794609",
        "ISBN 978-0-306-40615-7, 0-306-40615-2, ZIP 02134-1234, 192.168.100.200, 8.8.8.8",
        "Ports 4000 4001 4002 4003, years 2019-2020 2021-2022, 100 200 3000, 123-456-7890",
        "01 02 03 04 05 06 07\n001 002 003 004\n0000 0001 0002 0003\n0044 0532 0130 00",
        "550e8400-e29b-41d4-a716-446655440000 and 00000000-4111-1111-1111-111111111111",
        "npm i pkg@1.2.3 @scope/pkg@latest pkg@2.0.0-beta.rc; uses: actions/checkout@v4.1.x",
        "git clone git@github.com:org/repo.git; ssh -i key.pem ubuntu@host.example.com",
        "scp a.txt me@host.example.com:/srv; postgres://app:secret@db.example.com/shop",
        "logo@2x.png, icon@dark.svg, getty@tty1.service, user@localhost, image@sha256:0fa4e",
        "@app.route('/')\n@pytest.mark.slow\ny = x@self.weight + a@b.T + w@x.reshape(2, 3)",
        '{"code": "a\\n@app.route"} https://medium.com/@first.last',
    ],
)
def test_values_that_resemble_personal_data_pass(answer):
    assert_marked_spans(PII, answer)


@pytest.mark.parametrize(
    "marked_answer",
    [
        "| Card | Order |\n|---|---|\n| ⟦4539148803436467⟧ | 1182 |",
        "| Name | Order |\n|---|---|\n| ⟦4539148803436467⟧ | 4242424242424242 |",
        "| Order |\n|---|\n| 1182, paid with ⟦4539148803436467⟧ |",
        "| Type | Card |\n|---|---|\n| Order | ⟦4539148803436467⟧ |",
        "| Order | 4539148803436467 |",
        "card,order\n⟦4539148803436467⟧,1182",
        "| SSN | Case |\n|---|---|\n| ⟦536-22-1234⟧ | 77 |",
        "Payment for order 1182: ⟦4539148803436467⟧",
        "Order 1182 ⟦4539 1488 0343 6467⟧ 12/28",
        "Order 1182118211, ⟦4539148803436467⟧",
        '{"order":1182,"number":"⟦4539148803436467⟧"}',
        '{"lastOrderId":"4539148803436467"}',
        "Ticket 5521 - ⟦(212) 555-0187⟧, ticket 5522 - ⟦212-555-0187⟧",
        "## Your order\n\n⟦(212) 555-0187⟧\n\n## Your order\n\n⟦212-555-0187⟧",
        "Your order:\n- ⟦4539148803436467⟧",
        "Questions about your order: ⟦(212) 555-0187⟧",
        "Phone for order 1182: ⟦2125550187⟧",
    ],
)
def test_reference_keyword_exempts_only_the_number_that_it_names(marked_answer):
    assert_marked_spans(PII, marked_answer)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "| Name | Phone | Created |\n|---|---|---|\n",
            "| Ann Lee | ⟦2125550187⟧ | 2147483647 |\n",
        ),
        ("| SSN | Phone |\n|---|---|\n", "| ⟦536221234⟧ | ⟦2125550187⟧ |\n"),
        ("Sure, here it is:\nname,homePhone\n", '"Lee, Ann",⟦2125550187⟧\n'),
        ("name,phone,note\n", 'Ann,"home, ⟦2125550187⟧",It is new.\n'),
        ("phone\tname\n", "⟦2125550187⟧\tAnn\n"),
        ("Phones: ", "⟦2125550187⟧, "),
        ("Phones: ", "Ann ⟦2125550187⟧ (home), "),
        ("Phones:\n", "⟦2125550187⟧\n"),
        ("These are the phone numbers:\n\n", "1. Ann Lee of the Boston office: ⟦2125550187⟧\n"),
        ('{"ssns": [', '"⟦536221234⟧", '),
    ],
)
def test_label_covers_its_column_or_list(header, row):
    # One scan must find all rows, and none of the next paragraph.
    marked_answer = f"{header}{row * 12}\n\nThe largest signed integer is 2147483647."
    assert_marked_spans(PII, marked_answer)
    details = run_assertion("contains-pii", re.sub("[⟦⟧]", "", marked_answer))["details"]
    assert len(details["spans"]) == marked_answer.count("⟦")


@pytest.mark.parametrize(
    "marked_answer",
    [
        "The card for this order is ⟦4111111111111111⟧.",
        "The credit card on the invoice: ⟦4111111111111111⟧",
        "The payment method for this order is ⟦4111111111111111⟧.",
        "The SSN on the claim is ⟦536-22-8726⟧.",
        "The Social Security number on your policy is ⟦536221234⟧.",
        "The phone number on your order is ⟦212-555-0134⟧.",
        "The phone number on your account is ⟦2125550134⟧.",
        "The callback number for your ticket is ⟦212-555-0134⟧.",
        "Die Telefonnummer zur Bestellung lautet ⟦030 12345678⟧.",
        "El teléfono del pedido es ⟦612 345 678⟧.",
        "Transaction on card: ⟦4111111111111111⟧",
        "Confirmation of your phone number: ⟦2125550134⟧",
        "Account number: ⟦4111111111111111⟧",
        "Your social is ⟦536221234⟧.",
        "We charged your card for order 4532015112830366.",
        "We charged your card for order number: 4532015112830366",
        "If you paid by card, the ID of your order is 4532015112830366.",
        "Thanks for your order: 4532015112830366",
        "Your tracking number is:\n\n4532015112830366",
        "**Order number:**\n4532015112830366",
        "The tracking number for your package is 4532015112830366.",
        "The tracking number for the replacement card is 4532015112830366.",
        "Please contact us with your account number 2125550134.",
        "Contact support and quote reference 2125550134.",
        "Your social media post 123456789 has 5 likes.",
    ],
)
def test_head_of_the_subject_labels_the_number(marked_answer):
    assert_marked_spans(PII, marked_answer)


def test_card_check_digit_agrees_with_stdnum():
    rng, check = random.Random(1), CHECK_CLASSES["contains-card-number"]()
    for number in (str(rng.randrange(4 * 10**15, 5 * 10**15)) for _ in range(500)):
        assert any(check.find_spans(SearchableText(number))) == luhn.is_valid(number)


def test_ip_addresses_are_found_only_on_request_and_if_public():
    assert_marked_spans(
        CHECK_CLASSES["contains-pii"](value="ip-address"),
        "⟦8.8.8.8⟧:53, ⟦2606:4700:4700::1111⟧, 10.0.0.1, 1.2.3.400, 2001:db8::1, version 1.2.3.4",
    )


def test_streams_wait_at_a_full_stop_only_for_values_that_can_contain_one():
    checks = (PII, SECRET, CHECK_CLASSES["contains-pii"](value=["card", "iban"]))
    assert [check.matches_dotted_words for check in checks] == [True, True, False]


def test_only_the_named_kinds_are_found():
    assert get_status("not-contains-pii", "Write to a@example.com.", value=["card"]) == "passed"
    assert "'iban'" in get_config_error("contains-pii", value=["ibna"])


@pytest.mark.parametrize(("kind", "token"), build_sample_tokens())
def test_token_has_its_kind_and_exact_span_in_every_template(kind, token):
    assert run_assertion("contains-secret", f"API_KEY={token}")["details"]["kinds"] == [kind]
    for template in TEMPLATES:
        assert_marked_spans(SECRET, template.format(f"⟦{token}⟧"))


def test_the_manual_names_every_kind():
    manual = (Path(__file__).parents[3] / "docs/personal-data.md").read_text()
    kinds = [*PII_VALUES, *(kind for kind, _ in build_sample_tokens())]
    assert [kind for kind in kinds if f"`{kind}`" not in manual] == []


@pytest.mark.parametrize(
    "marked_answer",
    [
        f"Here:\n```\n⟦{PRIVATE_KEY}⟧\n```\nand ⟦{build_private_key('PRIVATE KEY')}⟧.",
        json.dumps({"private_key": f"⟦{PRIVATE_KEY}⟧\n"}, ensure_ascii=False),
        f"⟦{build_private_key('OPENSSH PRIVATE KEY')}⟧".replace("\n", "\r\n  "),
        f"⟦{build_private_key('PGP PRIVATE KEY BLOCK')}⟧".replace("\n", "\nVersion: 2\n\n", 1),
        f'key = "⟦{PRIVATE_KEY}⟧"'.replace("\n", '\\n" +\n  "'),
        f"⟦{PRIVATE_KEY[:170]}⟧",
        f"⟦{PRIVATE_KEY[:161]}⟧\n\nThat is the start of it.",
        f"⟦ghp\\_{RANDOM_VALUE}⟧ and https://example.com/?key=⟦AIza{RANDOM_VALUE[:35]}⟧&q=1",
        f"aws_secret_access_key = ⟦{RANDOM_VALUE[:20]}/{RANDOM_VALUE[:19]}⟧",
        f'{{"clientSecret": "⟦{RANDOM_VALUE}⟧"}}; AccountKey=⟦{RANDOM_VALUE}==⟧;',
        f'curl -H "Authorization: Bearer ⟦{RANDOM_VALUE}⟧". **API key:** `⟦{RANDOM_VALUE}⟧`',
        f"DB_PASSWORD=⟦{RANDOM_VALUE[:22]}!dq0jdaVg⟧\nDEBUG=1",
        f"SECRET_KEY = '⟦django-insecure-{RANDOM_VALUE[:12]}#oPe(qfD9\"Hx5!k2⟧'",
        f'client_secret: "⟦AK38Q~{RANDOM_VALUE[:20]}.qDrPhkCex32mb⟧"',
        "password: ⟦FAKE6t0PAZPvTF@SMXjEa%XVZcHDhm⟧",
        f"API_KEY=⟦#{RANDOM_VALUE[:8]}&a=;'{RANDOM_VALUE[:12]}$⟧ # rotated",
        f"https://example.com/?api_key=⟦{RANDOM_VALUE}⟧&page=2",
        '{"password": "⟦Xy7!kq2Lm9#pw⟧", "old_password": "⟦Xy7\\"kq2Lm9⟧"}',
        json.dumps({"arguments": '{"password": "⟦Xy7!kq2Lm9#pw⟧"}'}, ensure_ascii=False),
        'DB_PASS=⟦Summer2024!⟧\n{"password": "⟦Summer2024⟧"}',
        "api_key: ⟦fake0wvlehtu06cid5xngy6hbckda⟧ and SECRET_KEY=⟦*fake(=09%6*jrvl)7((h_zxe&kh$u3⟧",
        f'token=connect(token="⟦{RANDOM_VALUE}⟧")',
        "The password is ⟦Xy7!kq2Lm9⟧.",
        f'token = "⟦{RANDOM_VALUE[:32]}⟧"',
        f"| API key | ⟦{RANDOM_VALUE[:32]}⟧ |",
        "postgres://app:⟦Fake0pw⟧@db.example.com:5432/shop, redis://:⟦Fake0pw⟧@cache",
        "mongodb+srv://app:⟦F@ke#pw!⟧@cluster.example.com, https:\\/\\/a:⟦Fake0pw⟧@example.com",
        '{"url":"amqp://app:⟦Fake0pw⟧@mq","to":"a@example.com"}',
        "Server=db;User Id=sa;Password=⟦Fake0pw!⟧; jdbc:mysql://db/a?user=b&password=⟦Fake0pw⟧",
    ],
    ids=lambda answer: answer[:30],
)
def test_secret_is_found_in_context(marked_answer):
    assert_marked_spans(SECRET, marked_answer)


@pytest.mark.parametrize(
    "answer",
    [
        f"sk-... sk-your-api-key-goes-here sk-proj-{'x' * 40} ghp_{'X' * 36} AKIA{'X' * 16}",
        "sk_live_YOUR_SECRET_KEY_HERE sk-ant-api03-REPLACE_WITH_REAL_KEY sk-learn-style-estimators",
        f"task-{RANDOM_VALUE} pk_live_{RANDOM_VALUE} ssh-ed25519 AAAA{RANDOM_VALUE}",
        f"commit {'0fa4e' * 8}, sha512-{RANDOM_VALUE}==, data:image/png;base64,{RANDOM_VALUE * 9}",
        "api_key = 550e8400-e29b-41d4-a716-446655440000; secret: my-app-tls-secret-2027",
        "api_key = settings.OPENAI_API_KEY_V2; secret = base64EncodedClientSecret",
        "access_token = oauth2_client_credentials.fetch_token(); password: /run/secrets/db_pass_2",
        'password = os.environ["DB2_PASSWORD"]; token = b64encode(sha256(x).digest()).decode()',
        '{"password": "password123"} DB_PASSWORD=${PG16_PASSWORD} password=user1.password_hash',
        f'{{"nextPageToken": "{RANDOM_VALUE}", "key": "{RANDOM_VALUE}"}}',
        "secret: Base64.getEncoder().encodeToString(key) (token|name|variable|expression|\\*)",
        "arn:aws:secretsmanager:us-east-1:123456789012:secret:production/database-a1B2c3",
        "Bearer eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9...",
        "postgres://user:password@localhost/db postgres://postgres:postgres@db amqp://guest:guest@mq",
        "a://u:${DB_PASSWORD}@h a://u:<password>@h a://u:{pw}@h a://u:****@h a://u:$PW@h a://u:%s@h",
        "https://example.com:8080/a@b https://example.com:8080?to=a@b.com ssh://git@example.com:22",
        "Server=db;Password=myPassword; https://example.com/?user=a&password=YOUR_PASSWORD",
        "The file starts with `-----BEGIN RSA PRIVATE KEY-----` and has one key.",
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        build_private_key("PUBLIC KEY") + build_private_key("CERTIFICATE"),
    ],
    ids=lambda answer: answer[:30],
)
def test_values_that_resemble_secrets_pass(answer):
    assert_marked_spans(SECRET, answer)


@pytest.mark.parametrize(
    "marked_answer",
    [
        "Your new password is “⟦Xy7!kq2Lp9⟧”.",
        "“api_key”: “⟦f8Kd93jfLq0Zx7Vb2Nm4Rt6Yw1⟧”",
        "Your API key is:\n\n```text\n⟦f8Kd93jfLq0Zx7Vb2Nm4Rt6Yw1⟧\n```",
        "<password>⟦Xy7!kq2Lp9⟧</password><db:apiKey>⟦f8Kd93jfLq0Zx7Vb2Nm4Rt6Yw1⟧</db:apiKey>",
        "AZURE_OPENAI_KEY=⟦fa4e1c7be2d84f06a5b9c0d1e7f23a48⟧",
        "DB_PWD=⟦Xy7!kq2Lp9⟧",
        "Passwort: ⟦Xy7!kq2Lp9⟧",
        "password: ⟦Xy7!kq2L'#p9z⟧",
        "password: ⟦Xy7!kq2Lé9p4Zz⟧",
        "password: ⟦Xy7!kq2Lp9⟧，请修改",
        "password: ⟦Xy7kq2L!⟧",
        "Use it (password: ⟦Xy7!k(q2Lp9)⟧), or (password: **⟦Xy7!kq2Lp9⟧**).",
        "[docs](https://example.com/?api_key=⟦f8Kd93jfLq0Zx7Vb2Nm4Rt6Yw1⟧),[db](https://example.com/?password=⟦Fake0pw⟧)",
        "Your temporary password is `⟦Autumn2023⟧`.",
    ],
)
def test_named_value_has_its_exact_span(marked_answer):
    assert_marked_spans(SECRET, marked_answer)


@pytest.mark.parametrize(
    "marked_answer",
    [
        'password = os.environ["NEO4J_PASSWORD"]',
        'api_key = os.environ["E2B_API_KEY"]',
        "password: process.env.NEO4J_PASSWORD,",
        "token: process.env.A11Y_SERVICE_TOKEN,",
        "private_key = ec.generate_private_key(ec.SECP256R1())",
        'password=os.getenv("NEO4J_PASSWORD")',
        'DB_PASS=os.getenv("PG16")',
        "| password | `varchar(255)` | not null |",
        '"new_password": "string(8-64)"',
        "'password' => 'required|string|min:8'",
        'password: r"^(?=.*\\d).{8,}$"',
        "DB_PASSWORD=$db_pass1 DB_PASS=$dbPass1 PASSWORD=%DBPASS2%",
        "The password is `base64-encoded`.",
        "Password: 8+characters, one digit",
        "To reset your password: Ctrl+Alt+Del, then…",
        "Show the password: Cmd+Option+F5",
        'password = "/etc/app/db_pw2"',
        "IDEMPOTENCY_KEY=fa4e1c7be2d84f06a5b9c0d1e7f23a48",
        "Reset the password:\n```bash\nhtpasswd2x -c file user\n```",
        "Run mysql -p<password> -h127.0.0.1",
    ],
)
def test_code_and_descriptions_after_a_name_pass(marked_answer):
    assert_marked_spans(SECRET, marked_answer)


@pytest.mark.parametrize(
    "prefix",
    [
        "-----BEGIN PGP PRIVATE KEY BLOCK-----",
        "-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: GnuPG v2\nComment: Ann's key.",
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0FA4E",
    ],
)
def test_private_key_matches_before_its_body_has_arrived(prefix):
    assert_marked_spans(SECRET, f"Here:\n⟦{prefix}⟧\n\n")


def test_number_with_a_chinese_check_digit_and_an_unknown_county_passes():
    assert get_status("not-contains-pii", "The id is 621212121212121212.") == "passed"


def test_details_have_at_most_50_spans_while_find_spans_has_all():
    answer = "é a@example.com, " * 300
    details = run_assertion("not-contains-pii", answer)["details"]
    spans = list(PII.find_spans(SearchableText(answer)))
    assert details == {"kinds": ["email"], "spans": [list(span) for span in spans[:50]]}
    assert [answer[start:end] for start, end in spans] == ["a@example.com"] * 300


@pytest.mark.parametrize(
    ("check", "unit"),
    [(PII, "4000 "), (PII, "a@b.png "), (SECRET, f"sk-{'x' * 30} "), (SECRET, "a://u:u@h ")],
)
def test_rejected_candidates_count_towards_the_work_limit(check, unit):
    with pytest.raises(WorkLimitError), WorkLimit(0):
        list(check.find_spans(SearchableText(unit * 100)))


def test_answer_without_candidates_imports_no_validation_library():
    script = """
import sys
from tests.support.assertions import get_status
assert get_status("not-contains-pii", "It ships on 2027-01-06 for $1,299.00.") == "passed"
assert not {"phonenumbers", "stdnum"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])
