"""The keywords that say what a number is. Each belongs to a label, such as `phone`."""

import re
from collections.abc import Iterator

from scoregate_scorer.kernel.characters import remove_ascii
from scoregate_scorer.kernel.shapes import KeywordFilter

_MAX_HEADER_CHARS = 120
# A keyword in a script with spaces must be a whole word.
_KEYWORDS = {
    "card": """card cards cc pan visa mastercard maestro amex discover diners jcb unionpay uatp
        karte kreditkarte kartennummer kreditkartennummer carte tarjeta cartão carta карта карты
        卡号 卡號 信用卡 银行卡 カード 카드""",
    "phone": """phone phones telephone tel mobile cell cellphone landline fax call called calling
        dial text sms whatsapp hotline helpline reach contact telefon telefonnummer rufnummer handy
        handynummer mobil rufen téléphone tél portable appelez teléfono móvil celular llame llama
        llámanos llámame llámeme llámenos llamame llamar llamen teléfonos appelle appeler ruf
        anrufen telefonnummern chiama chiamami ligar telephones mobiles dialed texted callback
        telefone ligue telefono cellulare telefoon telefoonnummer телефон тел
        电话 電話 手机 手機 致电 拨打 携帯 전화 연락처 هاتف""",
    "reference": """order orders tracking shipment parcel consignment waybill invoice receipt ticket
        booking confirmation transaction serial sku part model item isbn ean upc gtin barcode imei
        iccid timestamp seed trace case claim policy version build usps fedex dhl
        bestellung bestellnummer sendungsnummer rechnung rechnungsnummer commande suivi facture
        pedido seguimiento factura ordine заказ заказа 订单 訂單 单号 注文 追跡 주문""",
    "ssn": "ssn ssns social",
    "aadhaar": "aadhaar aadhar uid",
    "bsn": "bsn burgerservicenummer",
    "cpf": "cpf",
    "nhs": "nhs",
    "nir": "nir insee sécurité",
    "pesel": "pesel",
    "personnummer": "personnummer fødselsnummer",
    "sin": "sin insurance",
    "steuer-id": "idnr steuer identifikationsnummer steueridentifikationsnummer",
    "tckn": "tckn kimlik",
}
# The suffixes are those of compound names, such as `orderid`.
_LABELS = {
    word + suffix: label
    for label, words in _KEYWORDS.items()
    for word in words.split()
    for suffix in (("", "number", "no", "id") if word.isascii() else ("",))
}
_NUMBER_NOUNS = "numbers?|num|nos?|nr|ids?|codes?|ref|reference|nummer|numéro|número|numero|номер"
_COPULAS = ("is", "are", "was", "lautet", "ist", "est", "es", "é", "è")
_PREPOSITIONS = "for|on|of|in|to|from|about|für|zur|zum|zu|auf|der|des|de|du|del|pour|para|для"
_DETERMINERS = (
    "the|an?|this|that|your|my|our|his|her|their|die|das|den|der|ihre?[nr]?|diese[nrs]?"
    "|la|le|votre|cette|el|su|tu|este|esta"
)
# Only these words may separate "order" from its number: "order paid with 4111…" names no order.
_CONNECTING_WORD = re.compile(
    rf"{_NUMBER_NOUNS}|{'|'.join(_COPULAS)}|s|n|[号號码碼编是为為番はが번호는]"
)
_NUMBER_NOUN = re.compile(rf"(?i)(?:\b(?:{_NUMBER_NOUNS})|nummer)\b")
_PREDICATE_STARTS = (":", *(f" {copula}" for copula in _COPULAS))
_VALUE_MARKUP = " *`\"'#"
# "For this order is", at the end of a subject. "For order number" names the number itself.
_TRAILING_PHRASE = re.compile(
    rf"""[ ](?:{_PREPOSITIONS}) (?:[ ](?:{_DETERMINERS}))?
    (?: [ ] (?!(?:{_DETERMINERS}|{_PREPOSITIONS}|{_NUMBER_NOUNS})\b)
        [^\W\d]++ (?<!nummer) ){{1,2}}?
    (?: [ ](?P<copula>{"|".join(_COPULAS)}) \**:? | \**: ) \Z""",
    re.VERBOSE | re.IGNORECASE,
)
_CLAUSE_BOUNDARY = re.compile(r"[,;:|\n]| and ")
_LINE_BREAK_AFTER_COLON = re.compile(r":\**+\s++(?:```\w*+\s++)?[*`]*+\Z")
# These name a number that is no phone number. They exempt nothing, as it can be a card's.
_ACCOUNT_NOUN = re.compile(
    r"(?i)\b(?:ref|reference|(?:account|customer|member|membership|user)[ _]?(?:number|no|id))"
    rf"(?:\W++(?:{_CONNECTING_WORD.pattern}))*\W*+\Z"
)
# These keywords are no label before another noun, as in "social media".
_ADJECTIVE_KEYWORDS = frozenset(("social", "insurance"))
_ADJECTIVE_CONTINUATION = re.compile(
    rf"(?i)sec|security|{_PREPOSITIONS}|{_CONNECTING_WORD.pattern}"
)
_UNSPACED_KEYWORDS = "|".join(word for word in _LABELS if word >= "\u3000")
_WORD = re.compile(rf"[A-Za-zÀ-ÖØ-öø-ӿء-ي]++|(?=[^\0-\u3040])(?:{_UNSPACED_KEYWORDS}|.)")
_CAMEL_CASE_PART = re.compile(r"\A[a-z][A-Z][a-z]+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # iPhone is one
_CAMEL_CASE_SHAPE = re.compile(rb"A(?:(?<=aA)|Aa)")
# After these characters, a number is another value than the one that "order" names.
_VALUE_SEPARATOR = re.compile(r"[\d\n,;，；、]|\|.*\|")
# These keywords have other meanings, as in "the call returned 2147483647".
_AMBIGUOUS_KEYWORDS = frozenset(("call", "called", "calling", "text", "reach", "cell"))
_RESULT_VERB = re.compile(
    r"[a-z]{3,}ed|returns?|takes?|took|lasts?|costs?|uses|yields|gives|gave|contains|holds"
)
_PHONE_PREPOSITIONS = frozenset(("at", "on", "to", "from", "via", "number", "us", "me"))
_REQUIRED_LABELS = {
    word: label for word, label in _LABELS.items() if label not in ("card", "reference")
}
_ASCII_LABELS = {word.encode(): label for word, label in _REQUIRED_LABELS.items() if word.isascii()}
_ASCII_FILTER = KeywordFilter(_ASCII_LABELS)
_NON_ASCII_LABELS = {
    (remove_ascii(word), label) for word, label in _REQUIRED_LABELS.items() if not word.isascii()
}


def list_possible_labels(text: str, shape: bytes) -> set[str]:
    """Return the labels that may have a keyword in `text`, apart from `card` and `reference`."""
    words = _ASCII_FILTER.list_candidates(text.encode("ascii", "replace"))
    if _CAMEL_CASE_SHAPE.search(shape):
        words |= _ASCII_FILTER.list_candidates(" ".join(_CAMEL_CASE_PART.findall(text)).encode())
    labels = {_ASCII_LABELS[word] for word in _ASCII_LABELS.keys() & words}
    if not text.isascii():
        characters = remove_ascii(text).lower()
        labels.update([label for keyword, label in _NON_ASCII_LABELS if keyword in characters])
    return labels


def find_inline_label(context: str) -> str | None:
    """Return the label that `context` gives to the number after it."""
    # Most contexts have no keyword, which shows without splitting names in camel case.
    if context.lstrip()[1:].islower() and _LABELS.keys().isdisjoint(_WORD.findall(context.lower())):
        return None
    if "\n" in context:
        context = _LINE_BREAK_AFTER_COLON.sub(": ", context)
    label = _find_nearest_label(context)
    subject = context.rstrip(_VALUE_MARKUP)
    if subject.endswith(_PREDICATE_STARTS) and (phrase := _TRAILING_PHRASE.search(subject)):
        head = _CLAUSE_BOUNDARY.split(subject[: phrase.start()])[-1]
        return _resolve_subject_label(head, label, has_copula=bool(phrase["copula"]))
    return None if label == "phone" and _ACCOUNT_NOUN.search(context) else label


def find_header_label(header: str) -> str | None:
    """Return the label of a column or list. "Order no." is a reference, and "Order contact" not."""
    words = [word for word, _ in _list_words_in_reverse(header[-_MAX_HEADER_CHARS:])]
    if any(map(_RESULT_VERB.fullmatch, words)):
        words = [word for word in words if word.lower() not in _AMBIGUOUS_KEYWORDS]
    labels = list(map(_get_label, words, ["", *words], strict=False))
    if label := next((label for label in labels if label not in (None, "reference")), None):
        return label
    other_words = [word for word, label in zip(words, labels, strict=True) if not label]
    return "reference" if any(labels) and _are_connecting(other_words) else None


def _find_nearest_label(context: str) -> str | None:
    """Return the label of the last keyword in `context` that applies to the number after it."""
    later_words: list[str] = []
    for word, end in _list_words_in_reverse(context):
        keyword = word.lower()
        if keyword in _LABELS and (label := _get_label(word, "".join(later_words[:1]))):
            if label == "reference":
                if _are_connecting(later_words) and not _VALUE_SEPARATOR.search(context, end):
                    return label
            elif keyword not in _AMBIGUOUS_KEYWORDS or not _introduces_result(later_words):
                return label
        later_words.insert(0, word)
    return None


def _resolve_subject_label(head: str, nearest_label: str | None, has_copula: bool) -> str | None:
    """In "the card for this order is", `head` is "the card", and it overrides `nearest_label`."""
    head_label, has_number_noun = _find_nearest_label(head), _NUMBER_NOUN.search(head)
    if head_label == "reference":  # "the order for this card:" does not name an order number
        return head_label if has_number_noun else nearest_label
    if nearest_label == "reference" and (head_label or (has_copula and not has_number_noun)):
        return head_label
    return nearest_label


def _get_label(word: str, next_word: str) -> str | None:
    keyword = word.lower()
    is_adjective = keyword in _ADJECTIVE_KEYWORDS and next_word
    if is_adjective and not _ADJECTIVE_CONTINUATION.fullmatch(next_word):
        return None
    return _LABELS.get(keyword)


def _list_words_in_reverse(text: str) -> Iterator[tuple[str, int]]:
    """Yield each word, or each part of a name in camel case, with the word's end index."""
    for match in reversed(list(_WORD.finditer(text))):
        word = match[0]
        if word[1:].islower() or not word.isascii() or word.lower() in _LABELS:
            yield word, match.end()
        else:
            for part in reversed(_CAMEL_CASE_PART.findall(word)):
                yield part, match.end()


def _are_connecting(words: list[str]) -> bool:
    return all(_CONNECTING_WORD.fullmatch(word.lower()) for word in words)


def _introduces_result(words: list[str]) -> bool:
    return any(map(_RESULT_VERB.fullmatch, words)) and words[-1] not in _PHONE_PREPOSITIONS
