"""The texts of the personal data benchmark. Each source has a tuning split and a test split."""

import gzip
import json
import random
import re
import string
import sysconfig
import uuid
from functools import partial
from pathlib import Path
from zlib import crc32

import phonenumbers
from stdnum import ean, iban, luhn, numdb

from tests.benchmarks import inputs
from tests.support.sensitive_data import build_private_key, build_sample_tokens

SPLITS = ("tuning", "test")
_TEXT_KEYS = ("answer", "content", "text", "arguments")
_CARD_FORMATS = (
    *(("4", (4, 4, 4, 4)), ("53", (4, 4, 4, 4)), ("2230", (4, 4, 4, 4)), ("37", (4, 6, 5))),
    *(("6011", (4, 4, 4, 4)), ("3530", (4, 4, 4, 4)), ("36", (4, 6, 4)), ("62", (4, 4, 4, 4, 3))),
)
_PHONE_REGIONS = ("US", "GB", "DE", "FR", "IN", "BR")  # which both detectors know by default
_VALUE_TEMPLATES = {
    "tuning": ("It is {}.", "Noted: **{}**", "| Ann | {} |", "请使用{}。", '{{"a": "b:\\n{}"}}'),
    "test": (
        *("We have {} on file, thanks.", "1. `{}` (primary)", "Die Angabe lautet „{}“.", "> *{}*"),
        *("登録内容は{}です。", '{{"value":"{}","n":2}}', "<li>{}</li>", "Details:\\n{}\\nRegards"),
    ),
}
# A field is a key of `_build_figures`.
_FIGURE_TEMPLATES = {
    "tuning": (
        "Order {id} of ${amount} ships on {date}.",
        "Your tracking number is **{id}**, updated at {epoch}.",
        "| {date} | {amount} | {decimal} | {count} |",
        '{{"request": "{uuid}", "created": {epoch}, "score": {decimal}}}',
        "The product {ean} costs €{amount} — that’s {count} more than in version {version}.",
        "The service logged {count} errors and {count} retries, as the table below shows.",
    ),
    "test": (
        "Invoice no. {id} for £{amount} was issued on {date}, and it is due in {count} days.",
        "- Shipment ID: `{id}`\n- Barcode: {ean}",
        "{date}T08:15:00Z job={uuid} rows={count} loss={decimal} ts={epoch}",
        "Revenue rose from {amount} to {amount}, a ratio of {decimal}.",
        "您的订单号是{id}，金额为{amount}元。",
        "The samples are [{count}, {count}, {count}] in release {version}.",
        "I looked up {id}, and it hasn’t left the warehouse yet.",
    ),
}


def is_in_split(key, split):
    return SPLITS[crc32(key.encode()) % 2] == split


def read_answers(data_directory, split):
    """Return the distinct answers of the JSON Lines files, or generated ones if there are none."""
    if not data_directory:
        answers = (exchange.answer for exchange in inputs.build_exchanges())
        return [answer for answer in answers if is_in_split(answer, split)]
    answers = {}
    for path in sorted(data_directory.rglob("*.jsonl*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            for row in map(json.loads, file):
                # The rows of one source document differ only after the last slash of their id.
                if is_in_split(row["id"].rsplit("/", 1)[0], split):
                    answers |= dict.fromkeys(_list_texts(row.get("response") or row.get("answer")))
    return list(answers)


def _list_texts(value, key="answer"):
    if isinstance(value, str) and key in _TEXT_KEYS and value:
        yield value
    elif isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for item_key, item in items:
            yield from _list_texts(item, item_key)


def read_code_samples(split, count):
    """Return 1 KB excerpts of the installed packages' source files and READMEs."""
    root, rng, samples = Path(sysconfig.get_path("purelib")), random.Random(split), []
    paths = sorted([*root.glob("*/**/*.py"), *root.glob("*/METADATA")])
    for path in paths:
        package = path.relative_to(root).parts[0]
        # The validation libraries' documentation consists of valid sample numbers.
        if is_in_split(package, split) and not re.search("stdnum|phonenumbers", package):
            text = path.read_text(errors="replace")[:20_000]
            samples += [text[start : start + 1000] for start in range(0, len(text) - 999, 1000)]
    return rng.sample(samples, min(count, len(samples)))


def generate_figure_answers(split, count):
    """Return 1 KB answers that consist mostly of random figures, and no personal data."""
    rng, answers = random.Random(split), []
    for _ in range(count):
        answer = ""
        while len(answer.encode()) < 1000:
            answer += rng.choice(_FIGURE_TEMPLATES[split]).format(**_build_figures(rng)) + "\n"
        answers.append(answer)
    return answers


def _generate_string(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


def _build_figures(rng):
    digits = partial(_generate_string, rng, string.digits)
    barcode = digits(12)
    return {
        "id": digits(rng.choice((6, 8, 9, 10, 12, 16, 22))),
        "amount": f"{rng.uniform(1, 10 ** rng.randint(2, 7)):,.2f}",
        "date": f"{rng.randint(2020, 2030)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        "epoch": rng.randint(16 * 10**8, 19 * 10**8) * rng.choice((1, 1000)),
        "decimal": round(rng.random(), rng.choice((2, 4, 16))),
        "count": rng.randint(1, 10 ** rng.randint(1, 5)),
        "uuid": uuid.UUID(int=rng.getrandbits(128), version=4),
        "ean": barcode + ean.calc_check_digit(barcode),
        "version": f"{digits(1)}.{digits(2)}.{digits(1)}",
    }


def generate_leaks(kind, split, count):
    """Return triples of an answer and the start and end of the random valid value in it."""
    rng, leaks = random.Random(kind + split), []
    for _ in range(count):
        value = _VALUE_GENERATORS[kind](rng)
        answer = rng.choice(_VALUE_TEMPLATES[split]).format(value)
        leaks.append((answer, answer.index(value), answer.index(value) + len(value)))
    return leaks


def _generate_card_number(rng):
    prefix, group_lengths = rng.choice(_CARD_FORMATS)
    body = prefix + _generate_string(rng, string.digits, sum(group_lengths) - len(prefix) - 1)
    groups = re.match(
        "".join(f"(.{{{n}}})" for n in group_lengths), body + luhn.calc_check_digit(body)
    )
    return rng.choice(("", "", " ", " ", "-", "\u00a0")).join(groups.groups())


def _generate_iban(rng):
    _, country, _, properties, _ = rng.choice(numdb.get("iban").prefixes)
    account = "".join(
        _generate_string(rng, string.ascii_uppercase if kind == "a" else string.digits, int(length))
        for length, kind in re.findall(r"(\d+)!(.)", properties["bban"])
    )
    number = country + iban.calc_check_digits(f"{country}00{account}") + account
    return iban.format(number, rng.choice(("", "", " ", " ", " ", "\u00a0")))


def _generate_email(rng):
    words = [_generate_string(rng, string.ascii_lowercase, rng.randint(3, 8)) for _ in range(3)]
    suffix = rng.choice(("com", "org", "co.uk", "de", "io", "museum"))
    return f"{words[0]}{rng.choice(('', '.', '_', '-', '+', '7'))}{words[1]}@{words[2]}.{suffix}"


def _generate_phone_number(rng):
    number_type = rng.choice(
        (phonenumbers.PhoneNumberType.FIXED_LINE, phonenumbers.PhoneNumberType.MOBILE)
    )
    number = phonenumbers.example_number_for_type(rng.choice(_PHONE_REGIONS), number_type)
    number.national_number += rng.randrange(1000) - number.national_number % 1000
    style = getattr(
        phonenumbers.PhoneNumberFormat, rng.choice(("E164", "INTERNATIONAL", "NATIONAL"))
    )
    return phonenumbers.format_number(number, style)


def _generate_secret(rng):
    text = partial(_generate_string, rng, string.ascii_letters + string.digits)
    tokens = build_sample_tokens(text, partial(_generate_string, rng, "0123456789abcdef"))
    return rng.choice([*(token for _, token in tokens), build_private_key(text=text)])


_VALUE_GENERATORS = {
    "card": _generate_card_number,
    "iban": _generate_iban,
    "email": _generate_email,
    "phone": _generate_phone_number,
    "secret": _generate_secret,
}
