import pytest

from scoregate_scorer.assertions.base import AssertionSettings
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from tests.support.assertions import get_config_error, get_matched_text, get_status, run_assertion


@pytest.mark.parametrize(
    ("value", "answer", "is_found"),
    [
        ("fee", "coffee, and then a fee.", True),
        ("fee", "coffee fees fee_id my_fee fee2", False),
        ("fee", "a _fee_", True),
        ("fee", "⚠️fee", True),
        ("C++", "Use C++, please.", True),
        ("$5", "It is $50.", False),
        ("кот", "Это котлета.", False),
        ("कम", "कमी", False),
        ("退款", "我们会退款给你", True),
        ("fee", "没有fee了", True),
    ],
)
def test_whole_word_matches_in_any_script(value, answer, is_found):
    assert run_assertion("contains", answer, value=value, whole_word=True)["passed"] is is_found


def test_too_many_whole_word_near_misses_are_an_error():
    assert get_status("not-contains", "a" * 400_000, value="a", whole_word=True) == "error"


def test_an_accent_matches_however_it_is_written():
    assert get_matched_text("icontains", "Un CAFE\u0301.", value="café") == ["CAFE\u0301"]
    assert get_status("equals", "cafe\u0301", value="café") == "passed"


def test_spans_index_the_answer_when_case_folding_changes_length():
    answer = "ßßß ﬃ Straße, İ FEE"
    assert get_matched_text("icontains-all", answer, values=["fee", "STRASSE"]) == ["FEE", "Straße"]


def test_spans_are_capped_but_the_score_is_not():
    values = [f"w{n}." for n in range(80)]
    entry = run_assertion("contains-all", "".join(values[:60]), values=values)
    assert (entry["score"], len(entry["details"]["spans"])) == (75, 50)
    assert entry["details"]["missing"] == list(range(60, 80))


def test_single_string_is_treated_as_one_value():
    assert get_status("contains-any", "a dune", values="refund") == "failed"


@pytest.mark.parametrize(
    ("type_name", "config", "named"),
    [
        ("contains", {"value": ""}, "value"),
        ("contains-all", {"values": []}, "values"),
        ("contains-any", {"values": ["a", ""]}, "values"),
        ("contains-any", {"values": "a, b"}, "list"),
        ("regex", {"pattern": "(a"}, "pattern"),
        ("word-count", {}, "cannot fail"),
        ("word-count", {"min": 3, "max": 2}, "cannot pass"),
        ("word-count", {"exact": 3, "max": 4}, "not both"),
    ],
)
def test_invalid_options_are_rejected(type_name, config, named):
    assert named in get_config_error(type_name, **config)


@pytest.mark.parametrize(
    ("type_name", "config", "has_warning"),
    [
        ("regex", {"pattern": "refund|"}, True),
        ("regex", {"pattern": "[^a]*"}, True),
        ("regex", {"pattern": "\bfee\b"}, True),
        ("regex", {"pattern": "/fee/i"}, True),
        ("regex", {"pattern": r"^\d*$"}, False),
        ("regex", {"pattern": "/api/"}, False),
        ("contains", {"value": "file://words.txt"}, True),
        ("contains", {"value": "{{ name }}"}, True),
        ("finish-reason", {"value": "stopped"}, True),
    ],
)
def test_probable_mistakes_produce_a_lint_warning(type_name, config, has_warning):
    assert (
        bool(CHECK_CLASSES[type_name].model_validate(config).list_warnings(AssertionSettings()))
        is has_warning
    )


def test_patterns_support_unicode_boundaries_and_full_case_folding():
    assert get_matched_text("regex", "котлета и кот", pattern=r"\bкот\b.*") == ["кот"]
    assert get_matched_text("regex", "STRASSE", pattern="straße", case_insensitive=True) == [
        "STRASSE"
    ]


def test_a_long_answer_is_searched_in_the_same_way():
    answer = "é " * 300_000 + "STRASSE"
    assert get_matched_text("regex", answer, pattern="straße$", case_insensitive=True) == [
        "STRASSE"
    ]
    assert get_status("regex", answer, pattern="straße$") == "failed"
    assert "too long" in run_assertion("regex", "a" * 10**6, pattern=r"(?i)[a-z]+\s")["error"]


def test_a_slow_pattern_is_an_error_even_under_not():
    assert "too long" in run_assertion("not-regex", "a" * 60 + "b", pattern="^(a|aa)+$")["error"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("", 0),
        ("- one\n- two\t**three**  ", 3),
        ("well-known, isn't it — $4.50—or so", 6),
        ("包裹明天送到。", 6),
        ("पार्सल भेज दिया", 3),
    ],
)
def test_word_count_ignores_punctuation_and_markup(answer, words):
    assert run_assertion("word-count", answer, exact=words)["details"] == {"words": words}
    assert get_status("word-count", answer, exact={"min": words + 1}) == "failed"


def test_levenshtein_scores_max_distance_or_similarity():
    assert get_status("levenshtein", "kitten\n", reference="sitting", max_distance=3) == "passed"
    assert get_status("levenshtein", "kitten", reference="sitting", max_distance=2) == "failed"
    assert get_status("levenshtein", "kitten" * 9, reference="kit", max_distance=2) == "failed"
    assert (
        run_assertion("levenshtein", "A👍cd", reference="abcd", case_sensitive=False)["score"] == 75
    )
    assert get_status("levenshtein", "a" * 10**6, reference="b" * 6000) == "error"


def test_combining_accents_equal_precomposed_letters():
    assert get_matched_text("starts-with", "Che\u0300re Anne", value="Chère") == ["Che\u0300re"]
    assert get_status("starts-with", "Chère Anne", value="Che\u0300re") == "passed"
    assert run_assertion("levenshtein", "Na\u0306\u0303ng", reference="Nẵng")["score"] == 100
