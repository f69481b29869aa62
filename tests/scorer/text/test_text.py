import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.text import Text, count_ngrams, split_words, words


def split_sentences(raw):
    return [raw[start:end] for start, end in Text(raw).sentences]


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Ruiz paid $4.50 for v2.1 today."],
        ["J. K. Rowling met the U.S. Army, e.g. at No. 10 in St. Ives."],
        ["Take vitamin C.", "It helps."],
        ["Ask Acme Inc.", "They know."],
        ['"Why?" he asked.', "Well... nobody knew!"],
        ['He said "Go.', 'Go now."', "She went."],
        ["(It left.", "It is late.)"],
        ["It left.[1]", "It is late."],
        ['{"status": "The parcel has left.', 'It arrives on Monday."}'],
        ["**It left.**", "See www.example.com/a.b?c=d for more."],
        ["it left.", "it is late"],
        ["पार्सल भेज दिया गया है।", "वह कल पहुँचेगा।"],
        ["هل وصل الطرد؟", "نعم، وصل أمس."],
    ],
)
def test_sentence_boundaries_match_the_expected_split(expected):
    assert split_sentences(" ".join(expected)) == expected


def test_chinese_needs_no_space_between_sentences():
    assert split_sentences("包裹已发出。明天送到！") == ["包裹已发出。", "明天送到！"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_list_items_are_sentences_but_their_numbers_and_wrapped_lines_are_not(newline):
    raw = newline.join(["Steps:", "", "1. Pack it", "2. Post it,", "Then wait for", "a day."])
    assert [" ".join(sentence.split()) for sentence in split_sentences(raw)] == [
        "Steps:",
        "1. Pack it",
        "2. Post it, Then wait for a day.",
    ]


@pytest.mark.parametrize("raw", ["", "  \n", "...", "👍", "___", "-\n-\n"])
def test_text_without_a_letter_or_digit_has_no_sentence(raw):
    assert Text(raw).sentence_count == 0


@given(st.text(" \n\r.!?。\"')[]*_,1aA包") | st.text())
def test_sentence_spans_are_ordered_and_contain_every_letter(raw):
    text, sentences = Text(raw), split_sentences(raw)
    offsets = [offset for span in text.sentences for offset in span]
    assert text.sentence_count == len(sentences)
    assert offsets == sorted(offsets)
    assert all(any(map(str.isalnum, sentence)) for sentence in sentences)
    assert list(filter(str.isalnum, "".join(sentences))) == list(filter(str.isalnum, raw))


@pytest.mark.parametrize(
    ("unit", "sentences_per_unit"), [("包。", 1), ("1. Go\n", 1), (". ", 0), ("\n", 0)]
)
def test_a_million_terminators_are_counted(unit, sentences_per_unit):
    assert Text(unit * 1_000_000).sentence_count == sentences_per_unit * 1_000_000


def test_words_are_casefolded_and_stemmed_in_any_script():
    text = Text("Running STRASSE Straße, पहुँचेगा 包裹 4.50")
    assert text.words == ["running", "strasse", "strasse", "पहुँचेगा", "包", "裹", "4.50"]
    assert text.stems[0] == "run"
    assert text.stems[3:] == text.words[3:]
    assert split_words("It's Leeds.") == ["It's", "Leeds"]


def test_ngrams_are_counted():
    assert count_ngrams(list("abab"), 2) == {("a", "b"): 2, ("b", "a"): 1}
    assert not count_ngrams(["a"], 2)


def test_the_word_cache_is_bounded_and_keeps_no_long_word():
    cache = words.WordCache(len)
    assert cache["x" * 1000] == 1000
    assert not cache
    assert all(cache[str(n)] == len(str(n)) for n in range(120_000))
    assert len(cache) <= 43_000


@pytest.mark.parametrize(
    ("raw", "expected_count"),
    [
        ("Did Holt and co. sign the lease?", 1),
        ("The shop is on 9th st. near the bank.", 1),
        ("Add 2 tbsp. of oil and wait 5 min. before serving.", 1),
        ("Wait 5 min. Serve it warm.", 2),
        ("It was late . . . but it came.", 1),
        ("It was late. . . but it came.", 1),
        ("It was late . . . Nobody came.", 2),
        ("it was late . it came .", 2),
    ],
)
def test_lower_case_abbreviations_and_spaced_ellipses_continue_a_sentence(raw, expected_count):
    assert Text(raw).sentence_count == len(Text(raw).sentences) == expected_count
