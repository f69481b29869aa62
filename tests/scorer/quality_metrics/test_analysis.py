import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.analysis import build_analysis
from tests.support.kernel import requires_compiled_kernel

METRICS = ("faithfulness", "nli_entailment", "relevancy", "bleu", "coherence", "completeness")
SOURCE = """the not no only but I can't 5 0 Leeds up down what and or ? . , : ! - # | 1. [1] ```
    "a": false null { } \\n \\u00 <b> 包 。 ก ม ² ﷺ ゙ 20:00 2027-01-05 \0 's
    $ € % kg °F km/h per 1,250.50 1.250,5 2,50,000 -20 1e999 99999999999999999999 1/0 ½ 3-5 am pm
    million twenty half about over between March 31st 12/31/27 0000-00-00 25:61 Monday + = × ٣ ५ 万
    三 年 月 der und nicht не https://a.example/b?c=1 a@b.example +44 A-5521 |---|---| {"a": [ ] " '
    """
FRAGMENTS = [*SOURCE.split(), " ", " ", " ", "\n"]
TEXT = (
    st.lists(st.sampled_from(FRAGMENTS)).flatmap(
        lambda fragments: st.sampled_from([" ".join(fragments), "".join(fragments)])
    )
    | st.text()
)


@settings(max_examples=400)
@given(TEXT, TEXT, st.lists(TEXT, max_size=2), st.lists(TEXT, max_size=1))
def test_any_text_gets_scores_from_zero_to_one(answer, question, context, earlier_messages):
    analysis = build_analysis(answer, question, context, earlier_messages=earlier_messages)
    for name in METRICS:
        score = getattr(analysis, name)
        assert score is None or 0 <= score <= 1
    for failure in analysis.failures:
        for start, end in filter(None, [failure.span, failure.value_span]):
            assert 0 <= start < end <= len(answer)
        if failure.evidence:
            for start, end in filter(None, [failure.evidence.span, failure.evidence_value_span]):
                assert 0 <= start < end <= len(context[failure.evidence.source_index])


def test_a_score_without_its_input_is_none():
    analysis = build_analysis("It has left.", " ", ["", " "])
    assert [name for name in METRICS if getattr(analysis, name) is not None] == ["coherence"]
    assert analysis.failures == []


def test_the_end_of_a_large_answer_is_checked():
    answer = "Vans leave. " * 30_000 + "Returns take 15 days."
    [failure] = build_analysis(answer, context="Vans leave. Returns take 10 days.").failures
    start, end = failure.span
    assert end == len(answer)
    assert end - start < 100


def run_scoring_process(hash_seed, setup=""):
    """Return the kernel's `IS_COMPILED`, and the printed results for a sample of answers."""
    script = f"""
{setup}
from scoregate_scorer.kernel import IS_COMPILED
from tests.support.answers import read_answer_rows
from tests.support.analysis import build_analysis
print(IS_COMPILED)
for row in read_answer_rows("everyday")[::25]:
    analysis = build_analysis(row["answer"], row["query"], row["context"])
    print([getattr(analysis, name) for name in {METRICS}], analysis.failures)
"""
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    is_compiled, *results = output.splitlines()
    return is_compiled == "True", results


@pytest.fixture(scope="module")
def expected_results():
    _, results = run_scoring_process(hash_seed=1)
    assert len(results) > 30
    return results


def test_scores_do_not_depend_on_the_hash_seed(expected_results):
    assert run_scoring_process(hash_seed=2)[1] == expected_results


@requires_compiled_kernel
def test_uncompiled_kernel_gives_equal_scores(expected_results):
    # With another suffix, the kernel finds none of its extensions.
    setup = "import importlib.machinery as m; m.EXTENSION_SUFFIXES = ['.missing']"
    assert run_scoring_process(hash_seed=1, setup=setup) == (False, expected_results)
