"""The quality metrics do work in proportion to their input, and stop at their limits."""

import itertools
import string
from unittest.mock import Mock

import pytest

from scoregate_scorer import work_limit
from scoregate_scorer.quality_metrics import AnswerAnalysis, SharedContext, shared_context, topic
from scoregate_scorer.text import Text
from scoregate_scorer.work_limit import WorkLimit, WorkLimitError
from tests.support.analysis import build_analysis

METRICS = ("faithfulness", "nli_entailment", "relevancy", "bleu", "coherence", "completeness")
OFF_TOPIC_ANSWER = "Zebras gallop across wide savannas during the long summer months each year."


def generate_words(count):
    return list(map("".join, itertools.islice(itertools.product("bcdfghjkl", repeat=6), count)))


def compute_scores(analysis):
    return [getattr(analysis, metric) for metric in METRICS]


def test_a_pasted_list_as_question_and_context_weighs_each_term_a_few_times(monkeypatch):
    term_counts, sum_weights = [], topic.sum_weights
    monkeypatch.setattr(
        topic, "sum_weights", lambda t, r: term_counts.append(len(t)) or sum_weights(t, r)
    )
    pasted_list = "\n".join(f"- Item {word}." for word in generate_words(3000))
    assert build_analysis(OFF_TOPIC_ANSWER, pasted_list, pasted_list).relevancy < 0.75
    assert 3000 < sum(term_counts) < 5 * 3000


def test_a_long_question_is_not_searched_for_each_sentence_of_the_answer():
    class CountingList(list):
        search_count = 0

        def __contains__(self, word):
            self.search_count += 1
            return super().__contains__(word)

    context = SharedContext("什么包裹" * 500 + "？", [])
    answer = "包裹。" * 500
    question = context.get_view(answer).question
    question.words = words = CountingList(question.words)
    assert AnswerAnalysis(Text(answer), context).relevancy < 0.75
    assert words.search_count <= 1


def test_choices_share_one_index_and_score_as_they_do_alone(monkeypatch):
    question, document = "When do vans leave?", "Vans leave at noon. Returns take 10 days."
    answers = ["Vans leave at noon.", "Returns take 15 days.", OFF_TOPIC_ANSWER]
    expected = [compute_scores(build_analysis(answer, question, document)) for answer in answers]
    build_evidence = Mock(wraps=shared_context.Evidence)
    monkeypatch.setattr(shared_context, "Evidence", build_evidence)
    context = SharedContext(question, [document])
    assert [compute_scores(AnswerAnalysis(Text(text), context)) for text in answers] == expected
    assert build_evidence.call_count == 1


@pytest.mark.parametrize(
    ("answer", "documents", "message"),
    [
        ("a" * 1_000_001, ["b"], "1,000,000 characters of an answer"),
        ("a", ["b " * 750_001] * 2, "1,500,000 words of context"),
        ("a", ["b"] * 100_001, "100,000 context documents"),
    ],
    ids=["answer", "words", "documents"],
)
def test_an_input_over_a_limit_is_an_error_that_names_the_limit(answer, documents, message):
    with pytest.raises(WorkLimitError, match=message):
        compute_scores(build_analysis(answer, "c", documents))


@pytest.mark.parametrize("metric", METRICS)
def test_each_metric_stops_at_the_events_work_limit(monkeypatch, metric):
    monkeypatch.setattr(work_limit, "MAX_WORK_SECONDS", 0)
    analysis = build_analysis(OFF_TOPIC_ANSWER, string.ascii_lowercase, "Vans leave at noon.")
    with WorkLimit(), pytest.raises(WorkLimitError, match="CPU seconds"):
        getattr(analysis, metric)
    assert 0 <= getattr(analysis, metric) <= 1
