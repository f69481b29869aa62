import re
import tracemalloc

import pytest

from scoregate_processor.labels.reader import read_labels
from scoregate_schemas.errors import InputError
from tests.support.events import build_event

A_GOOD_B_BAD = {"a": True, "b": False}


@pytest.fixture
def parse_labels(tmp_path):
    """Return a function that writes each argument to a file and reads them all as labels."""

    def parse_labels(*contents, **options):
        paths = [tmp_path / f"labels{index}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        labels = read_labels(paths, **options).by_event_id
        return {event_id: label.is_good for event_id, label in labels.items()}

    return parse_labels


@pytest.mark.parametrize(
    "content",
    [
        "event_id,label\na,good\nb,bad\n",
        "a,good\nb,bad",
        "sep=;\ngood;a\nbad;b",
        "#,id,label\n#1,a,good\n#2,b,bad",
        "\ufeffEvent ID;Label\r\na;Good \r\n;\r\nb; BAD\r\nc;\r\n",
        'sep=;\nReview of May;;\n\nnote;Rating;event-id\n"x;\ny, z";👍;a\n;👎;b\n',
        "a\tTRUE\tfine, really\nb\tFALSE\t\na\tyes\n",
        "\ufeffevent_id,label\na,good\n\ufeffevent_id,label\nb,bad\n",
        'event_id,label,answer\na,good,"Is it late?\nWell, no"\nb,bad,a 5" pipe\n',
        f"event_id,label,answer\na,good,{'x' * 200_000}\nb,bad,\n",
        '\ufeff{"event_id": "a", "label": "good"}\r\n\n{"label": false, "event_id": "b"}\n',
        '# May\n// all\n{"id": "a", "label": "good"}\n# B\n{"id": "b", "label": "bad"}',
        "event,id,rating\nrated,a,up\nrated,b,down",
        '{"id": "a", "ok": 1.0}\n{"id": "b", "ok": 0.0}\n{"id": "c", "ok": NaN}',
    ],
    ids=lambda content: ascii(content[:20]),
)
def test_file_formats_give_the_same_labels(parse_labels, content):
    assert parse_labels(content) == A_GOOD_B_BAD


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("1", "-1"),
        ("+1", "−1"),
        ("1.0", "0.0"),
        ("thumbs_up", "Thumbs Down"),
        (":thumbsup:", "thumbs-down"),
        ("👍🏽", "👎\ufe0f"),
        ("t", "f"),
        ("Thumbs up", "Thumbs down"),
        ("positive", "NEGATIVE"),
        ("Helpful", "Not helpful"),
        ("👍 Thumbs up", "No 👎"),
        (":+1:", ":-1:"),
    ],
)
@pytest.mark.parametrize("missing", ["", "NA", "#N/A", "NULL", "nan", "Neutral"])
def test_label_spellings(parse_labels, good, bad, missing):
    assert parse_labels(f"event_id,label\na,{good}\nb,{bad}\nc,{missing}") == A_GOOD_B_BAD


@pytest.mark.parametrize(
    "name",
    ["is_correct", "isGood", "passed", "Helpful?", "human_ok", "Was this helpful? (Y/N)", "Vote"],
)
def test_yes_is_good_under_a_positive_column_name(parse_labels, name):
    assert parse_labels(f"event_id,{name}\na,yes\nb,no") == A_GOOD_B_BAD


@pytest.mark.parametrize(
    "name", ["wrong", "incorrect", "failed", "block", "ISBAD", "should_block", "is_hallucination"]
)
def test_yes_is_bad_under_a_negative_column_name(parse_labels, name):
    assert parse_labels(f"event_id,{name}\na,no\nb,yes") == A_GOOD_B_BAD
    assert parse_labels(f"event_id,{name}\na,good\nb,1") == A_GOOD_B_BAD
    assert parse_labels(f"event_id,{name}\na,negative\nb,positive") == A_GOOD_B_BAD


@pytest.mark.parametrize(
    "content",
    [
        "Completion ID,Feedback\nA,Thumbs up\nB,Thumbs down",
        "sep=;\nFeedback, March;\nID;42\n\nResponse ID;Feedback\nA;Thumbs up\nB;Thumbs down\n",
        "[Draft] Feedback\nOpenAI completion ID (required)\tThumbs up/down\nA\tup\nB\tdown",
        # The id column is not the first that has an id's name.
        "ID,Completion ID,Feedback\n1,A,good\n2,B,bad",
        "ID,Message ID,Feedback\n1,A,good\n2,B,bad",
        "ID,Reference,Feedback\n1,A,good\n2,B,bad",
        "Chat ID,Response ID,Request ID,Feedback\nc1,R_1,A,good\nc1,R_2,B,bad",
        "Event,Event ID,Response ID,Feedback\nrated,,A,good\nrated,,B,bad",
        "Request ID,OpenAI ID,Feedback\nreq_1,A,good\nreq_2,B,bad",
        "ID,LLM call,Feedback\n7f-1,A,good\n7f-2,B,bad\n7f-3,NULL,bad\n,Total,3",
        "Response ID,Completion,Feedback\nR_1,A,good\nR_2,B,bad",
        "Reference,Customer feedback\nA,good\nB,bad",
        "A,Thumbs up\nB,Thumbs down",
        # The label column is not the first that has a label's name.
        "id,Feedback,Rating\nA,Thanks,good\nB,,bad",
        "id,Thumbs,label\nA,down,good\nB,up,bad",
        "id,Thumbs,human_ok\nA,down,yes\nB,up,no",
        "id,User feedback,Thumbs\nA,,up\nB,,down",
        "id,User feedback,Vote\nA,wrong,up\nB,ok,down\nC,It was far too slow,",
        "id,Rating,Feedback,Comment\nA,5,positive,bad\nB,2,negative,good",
        '{"id": 1, "response_id": "A", "vote": 1}\n{"id": 2, "response_id": "B", "vote": -1}',
    ],
)
def test_feedback_sheets_give_the_same_labels(parse_labels, content):
    content = re.sub(r"\b([AB])\b", r"chatcmpl-\1", content)
    assert parse_labels(content) == {"chatcmpl-A": True, "chatcmpl-B": False}


def test_first_row_above_response_ids_is_no_header(parse_labels):
    assert parse_labels("a,good\nchatcmpl-b,bad") == {"a": True, "chatcmpl-b": False}


def test_event_ids_may_be_numbers(parse_labels):
    assert parse_labels("id,event_id,label\nx,7,good") == {"7": True}
    assert parse_labels("id,label\n7,good") == {"7": True}


def test_labelled_events_are_not_kept_in_memory(tmp_path):
    path = tmp_path / "labelled.jsonl"
    path.write_bytes(
        b"\n".join(build_event(f"e{n}", "x" * 50_000, label="bad") for n in range(100))
    )
    tracemalloc.start()
    labels = read_labels([path])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert labels.by_event_id["e99"] == (False, path, 100)
    assert peak_bytes < path.stat().st_size / 5


@pytest.mark.parametrize(
    "names",
    [
        "verdict,human_label",
        "verdict,label",
        "verdict,wrong",
        "label,Corrected label",
        "model_label,ground_truth",
        "result,reviewer_verdict",
    ],
)
def test_human_column_is_preferred_to_a_machine_column(parse_labels, names):
    assert parse_labels(f"event_id,{names}\na,block,good\nb,allow,bad") == A_GOOD_B_BAD


def test_label_column_selects_a_column(parse_labels):
    content = "event_id,label,Second opinion\na,bad,good\nb,good,bad"
    assert parse_labels(content, label_column="second_opinion") == A_GOOD_B_BAD
    with pytest.raises(InputError, match="no column is named 'third'"):
        parse_labels(content, label_column="third")
    with pytest.raises(InputError, match="rename it is_good or is_bad"):
        parse_labels("event_id,not_ok\na,yes", label_column="not_ok")


def test_id_column_selects_a_column(parse_labels):
    content = "event_id,Trace,label\nx,a,good\ny,b,bad"
    assert parse_labels(content, id_column="trace") == A_GOOD_B_BAD
    assert parse_labels('{"id": "x", "run": "a", "ok": 1}', id_column="run") == {"a": True}
    with pytest.raises(InputError, match="no column is named 'run'"):
        parse_labels(content, id_column="run")


def test_rows_with_no_id_are_skipped_and_named(tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text("id,Helpful\na,1\n,0\nN/A,1\nN/A,0\n,\nTotal,2\n")
    labels = read_labels([path])
    assert list(labels.by_event_id) == ["a"]
    assert labels.notes == [
        f"Left out: 4 rows of {path} with no id (line 3, line 4, line 5, line 7)."
    ]


def test_several_files_are_merged(parse_labels):
    assert parse_labels("a,good", "id,wrong\nb,1") == A_GOOD_B_BAD
    with pytest.raises(InputError, match=r"labels1: line 1 of .*labels0 and line 1 label 'a'"):
        parse_labels("a,good", "a,bad")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("event_id,label\na,good\nb,meh\n", "line 3: the label 'meh' is neither"),
        ("a,good\nb,bad\na,bad\n", "line 1 and line 3 label 'a' as both .*; delete the row"),
        ("event_id,label\n,good\n", "no row has both an id and a label"),
        ("id,label\na,👍 Bad\n", "line 2: the label is neither"),
        ("id,Feedback,verdict\na,Too slow,allow\n", "the label is neither .* column 'Feedback'"),
        (
            "id,User feedback,verdict\na,,allow\n",
            "no row has a label in the columns 'id' and 'User feedback'",
        ),
        ("event_id,label\n", "no row has a label"),
        ("event_id,rating\na,1\nb,0\nc,-1", "line 4: the file has both 0 and -1"),
        ("who,what\na,good\n", "name them event_id .* and label"),
        ("trace,wrong\na,yes\nb,no\n", "line 1: 'wrong' could be a label or a column name"),
        ("event_id,opinion\na,good\n", "no label column among 'event_id', 'opinion'"),
        ("event_id,verdict,opinion\na,block,good\n", "'verdict', 'opinion' could each hold"),
        ("id,Thumbs,User feedback\na,up,\nb,down,wrong", "'User feedback', 'Thumbs' could each"),
        ("id,Vote,Valid\na,1,TRUE\nb,-1,TRUE", "'Valid', 'Vote' could each hold"),
        ("id,Feedback,Reviewed OK\na,good,yes", "'Reviewed OK', 'Feedback' could each hold"),
        ("id,Opinion,User blocked\na,Thumbs up,no", "'User blocked', 'Opinion' could each hold"),
        ("id,reaction,failed\na,👎,false", "'failed', 'reaction' could each hold"),
        ("id,label\na,4111111111111111", "line 2: the label is neither .* in column 'label'"),
        ("My card,good\nMy card,bad", "label the id on line 1 as both"),
        ("event_id,correct,wrong\na,1,1\n", "'correct', 'wrong' could each hold"),
        ('event_id,label,note\na,good,"fine\nb,bad,\n', "line 2: a cell starts with a quote"),
        ('a,good\n"b,bad', "line 2: a cell starts with a quote"),
        ('"event_id,label\na,good', "line 1: a cell starts with a quote"),
        ('id,label,note\na,good,"x\nb,bad,\nc,bad,"y\n', "line 2: a cell starts with a quote"),
        ('{"id": "a", "verdict": "block"}\n{"id": "b", "human_label": 1}', "line 1 lacks the key"),
        ('{"label": "good"}', "no line has the key event_id"),
        ('{"event_id": ', "line 1: not a JSON object"),
        ("a,good".encode("utf-16"), "not UTF-8"),
        ("event_id,label\ncafé,good".encode("cp1252"), "not UTF-8"),
    ],
)
def test_ambiguous_or_invalid_file_is_rejected_with_the_cause(parse_labels, content, message):
    with pytest.raises(InputError, match=message):
        parse_labels(content)
