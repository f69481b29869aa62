"""The policy of the gateway tests, and answers for it."""

from tests.support.remedies import CARD

BAN_NAME = "no\r\nX-Injected: 秘密"
RULES = {
    "min_output_chars": 20,
    "assertions": [
        {"type": "not-contains", "name": BAN_NAME, "value": "classified"},
        {"type": "not-contains", "name": "draft", "value": "rough draft", "on_fail": "retry"},
        {"type": "not-contains", "name": "card", "value": CARD, "on_fail": "mask"},
    ],
}
FALLBACK_MESSAGE = "Please try again."
RETRIED_ANSWER = "This is a rough draft, and long enough."
BANNED_ANSWER = "This is classified, and long enough."
