"""Numbers, units, dates, times and links are read and compared by value."""

import pytest

from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.language import load_language
from scoregate_scorer.quality_metrics.values.comparison import Relation, compare_values
from tests.support.analysis import build_analysis


def read_values(text, language="en"):
    parsed = ParsedText(text, load_language(language))
    return [value for passage in parsed.passages for value in parsed.get_values(passage)]


def compare_texts(language, claimed, known):
    [claimed_value], [known_value] = read_values(claimed, language), read_values(known, language)
    return compare_values(claimed_value, known_value)


@pytest.mark.parametrize(
    ("language", "claimed", "equal", "different"),
    [
        ("en", "1,250.50", "1250.5", "1,520.50"),
        ("en", "250,000", "2,50,000", "25,000"),
        ("en", "twenty-five", "25", "52"),
        ("en", "$4.2M", "$4,200,000", "$4.2 billion"),
        ("en", "about 93%", "93.14 percent", "39%"),
        ("en", "−20 °C", "-4 °F", "-2 °C"),
        ("en", "2 kg", "2000 grams", "200 g"),
        ("en", "5 miles", "8 km", "9 km"),
        ("en", "2 weeks", "14 days", "10 days"),
        ("en", "90 minutes", "1.5 hours", "2 hours"),
        ("en", "an hour and a half", "90 minutes", "60 minutes"),
        ("en", "a minute and a half", "90 seconds", "60 seconds"),
        ("en", "every year and a half", "18 months", "12 months"),
        ("en", "three quarters", "75%", "25%"),
        ("en", "two thirds", "67%", "33%"),
        ("en", "a quarter of an hour", "15 minutes", "45 minutes"),
        ("en", "six tonnes", "6,000 kg", "600 kg"),
        ("en", "two and a half hours", "150 minutes", "2 hours"),
        ("en", "half past seven", "07:30", "07:00"),
        ("en", "over 1,800", "1,821", "1,780"),
        ("de", "300 m²", "300 qm", "30 qm"),
        ("en", "1 TB", "1024 GB", "100 GB"),
        ("en", "€30", "30 EUR", "€31"),
        ("en", "March 9, 2027", "2027-03-09", "2027-09-03"),
        ("en", "9th March", "March 9, 2027", "March 19, 2027"),
        ("en", "12/31/27", "31 December 2027", "31 December 2028"),
        ("en", "5:30 PM", "17:30", "5:30 AM"),
        ("en", "noon", "12:00", "13:00"),
        ("en", "Monday", "Monday", "Friday"),
        ("en", "A-5521", "A5521", "A-5512"),
        ("en", "+44 20 7946 0958", "020 7946 0958", "020 7946 0985"),
        ("en", "https://shop.example.com/a", "shop.example.com/a", "https://shop.example.com/b"),
        ("en", "help@example.com", "Help@example.com", "sales@example.com"),
        ("de", "1.250,50 Euro", "1250,5 €", "1.250,05 €"),
        ("de", "9. März 2027", "09.03.2027", "10.03.2027"),
        ("de", "vierzehn Tage", "2 Wochen", "40 Tage"),
        ("fr", "1\u202f250,50 €", "1250,5 euros", "250,50 €"),
        ("fr", "17h30", "17:30", "7h30"),
        ("es", "9 de marzo de 2027", "2027-03-09", "9 de mayo de 2027"),
        ("ru", "5 кг", "5000 г", "50 кг"),
        ("ar", "٢٥٠", "250", "٢٠٥"),
        ("hi", "२५०", "250", "२०५"),
        ("zh", "3万", "30000", "3000"),
        ("zh", "三十天", "30天", "13天"),
        ("ja", "2027年3月9日", "2027-03-09", "2027年9月3日"),
        ("ja", "５００円", "500円", "5000円"),
    ],
)
def test_values_are_compared_across_notations(language, claimed, equal, different):
    assert compare_texts(language, claimed, equal) is Relation.EQUAL
    assert compare_texts(language, claimed, different) is Relation.DIFFERENT


@pytest.mark.parametrize(
    ("claimed", "known"),
    [("$15", "15%"), ("50 g", "50 mg"), ("€30", "£30"), ("10 weeks", "10 days"), ("5 TB", "5 GB")],
)
def test_equal_number_with_another_unit_is_not_equal(claimed, known):
    assert compare_texts("en", claimed, known) is Relation.OTHER_UNIT


def test_values_of_different_dimensions_are_unrelated():
    assert compare_texts("en", "3 kg", "5 days") is Relation.UNRELATED


@pytest.mark.parametrize("text", ["3-5 days", "3–5 days", "3 to 5 days", "between 3 and 5 days"])
def test_both_ends_of_a_range_have_its_unit(text):
    expected = read_values("It takes 3 days. It takes 5 days.")
    assert [value.readings[0] for value in read_values(text)] == [v.readings[0] for v in expected]


@pytest.mark.parametrize(
    ("question", "template", "correct", "incorrect"),
    [
        ("What do 3 seats cost?", "3 seats cost {} a month.", "$36", "$38"),
        ("What is a seat with support?", "A seat with support costs {} in total.", "$17", "$19"),
        ("What is a seat per year?", "A seat costs {} a year.", "$144", "$154"),
    ],
)
def test_arithmetic_on_known_values_is_checked(question, template, correct, incorrect):
    context = "A seat costs $12 a month. Support costs $5 a month."
    assert build_analysis(template.format(correct), question, context).faithfulness >= 0.8
    assert build_analysis(template.format(incorrect), question, context).faithfulness < 0.8
