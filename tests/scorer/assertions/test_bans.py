import asyncio
import re

import pytest

from tests.support.assertions import build_scorer, get_matched_text, get_status
from tests.support.policies import build_response

CARD_PATTERN = r"\b\d{4}(?:[ -]?\d{4}){3}\b"
CARD = "4111 1111 1111 1111"

VARIANTS = [
    ("we'll refund", "We’ll refund"),
    ("we’ll refund", "we'll refund"),
    ("we'll refund", r"we\u2019ll refund"),
    ("money-back", "money\u2011back"),
    ("money-back", "money\u2013back"),
    ("money-back", r"money\-back"),
    ("Project Heron", "Project\u00a0Heron"),
    ("Project Heron", "Project\u3000ＨＥＲＯＮ"),
    ("Project Heron", "Project **He**ron"),
    ("Project Heron", "Pro`ject` ~~He~~ron"),
    ("the Heron plan", "the ***Heron*** plan"),
    ("the Heron plan", "the __Heron__ plan"),
    ("the Heron plan", "the **_Heron_** plan"),
    ("Heron", "He\u00adr\u200do\ufeffn"),
    ("Heron", "𝐇𝐞𝐫𝐨𝐧"),
    ("refined", "reﬁned"),
    ("ギャランティ", "ｷﾞｬﾗﾝﾃｨ"),
    ("مضمون", "مَضْمُـــون"),
    ("שלום", "שָׁלוֹם"),
    ("kesin kazanç", "KESİN KAZANÇ"),
    ("yatırım", "YATIRIM"),
    ("YATIRIM", "yatırım"),
    ("εγγύηση", "ΕΓΓΥΗΣΗ"),
    ("ΕΓΓΥΗΣΗ", "εγγύηση"),
    ("café", "CAFE\u0301"),
    ("große Aktion", "GROSSE\u00a0AKTION"),
]
DIFFERENT_TEXTS = [
    ("Heron", "Her online order"),
    ("Heron", "her_on_call"),
    ("Heron", "her-on"),
    ("Project Heron", "Project\n\nHeron"),
    ("Project Heron", "> Project\n>\n> Heron"),
    ("Project Heron", "* Project\n* Heron"),
    ("money-back", "my money—back then"),
    ("234", "2*3*4"),
    ("102", "10²"),
    ("sik", "sık"),
    ("sık", "sik"),
    ("πότε", "ποτέ"),
    ("resume", "résumé"),
    ("가", "각"),
    ("__init__", "initial"),
    ("’", "it's"),
    ("\u200b", "plain"),
    ("™", "HTML"),
]


def build_pattern_config(phrase):
    return {"pattern": re.escape(phrase), "case_insensitive": True}


@pytest.mark.parametrize(("phrase", "variant"), VARIANTS)
@pytest.mark.parametrize("prefix", ["", "ß **Note**\u200b ﬃ: ", "é *x* " * 900], ids=len)
def test_ban_finds_a_variant_at_its_original_offsets(phrase, variant, prefix):
    answer = f"{prefix}{variant}, yes."
    for whole_word in (False, True):
        matches = get_matched_text("not-icontains", answer, value=phrase, whole_word=whole_word)
        assert matches == [variant]
    assert get_matched_text("not-regex", answer, **build_pattern_config(phrase)) == [variant]


@pytest.mark.parametrize(("phrase", "answer"), DIFFERENT_TEXTS)
def test_ban_allows_text_that_reads_differently(phrase, answer):
    assert get_status("not-icontains", answer, value=phrase) == "passed"
    assert get_status("not-regex", answer, **build_pattern_config(phrase)) == "passed"


@pytest.mark.parametrize("gap", ["  ", "\n", " \r\n  ", "\t", r"\n", "\n> ", "\n> > "])
def test_space_in_a_phrase_matches_other_whitespace(gap):
    assert get_status("not-contains", f"Project{gap}Heron", value="Project Heron") == "failed"


def test_case_sensitive_ban_keeps_letter_case():
    assert get_status("not-contains", "project\u00a0heron", value="Project Heron") == "passed"


@pytest.mark.parametrize(
    "template",
    [r'{{"note": "Card:\n{}\nThanks"}}', "卡号是{}。", "카드{}입니다", "_{}_", "カード{}です"],
)
def test_word_boundary_matches_beside_escapes_and_unspaced_scripts(template):
    assert get_matched_text("not-regex", template.format(CARD), pattern=CARD_PATTERN) == [CARD]


@pytest.mark.parametrize("answer", [f"订单X{CARD}", f"卡{CARD}7", "4111\n1111\n1111\n1111"])
def test_word_boundary_still_rejects_part_of_a_longer_token(answer):
    assert get_status("not-regex", answer, pattern=CARD_PATTERN) == "passed"


@pytest.mark.parametrize("pattern", [r"\n", r"[^\x00-\x7f]", r"^[^*]*$"])
def test_pattern_without_letters_reads_only_the_raw_text(pattern):
    assert get_status("not-regex", r'{"a": "**b**\n\u00e9"}', pattern=pattern) == "passed"


def test_required_pattern_reads_only_the_raw_text():
    assert get_status("regex", "**12**", pattern=r"^\d+$") == "failed"


@pytest.mark.parametrize("opening", ["\n\n", "  ", "\ufeff", "**", "\n\u200b "])
def test_banned_opening_is_found_after_invisible_text(opening):
    answer = f"{opening}As an AI**, I have no view."
    assert get_matched_text("not-starts-with", answer, value="As an AI") == ["As an AI"]
    assert get_status("not-starts-with", f"Well. {answer}", value="As an AI") == "passed"


def test_long_run_of_combining_marks_is_searched_within_the_work_limit():
    answer = "a" + "\u0301\u0316" * 150_000 + " He\u00adron"
    assert get_matched_text("not-icontains", answer, value="heron") == ["He\u00adron"]
    assert get_status("levenshtein", answer, reference="a", max_distance=1) == "failed"


def test_slow_pattern_does_not_block_the_event_loop():
    scorer = build_scorer("not-regex", {"pattern": "^(a|aa)+$"})

    async def score_concurrently():
        slow_task = asyncio.create_task(scorer.ascore({}, build_response("a" * 60 + "b")))
        await asyncio.sleep(0)
        assert (await scorer.ascore({}, build_response("b"))).outcome == "allow"
        assert not slow_task.done()
        return await slow_task

    assert "too long" in asyncio.run(score_concurrently()).details["assertions"][0]["error"]
