import pytest

from tests.support.analysis import build_analysis

CAPITAL_QUESTION = "What is the capital of France?"
TOWER_MESSAGES = ["Tell me about the Eiffel Tower.", "The Eiffel Tower is an iron tower in Paris."]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (CAPITAL_QUESTION, "The capital of France is Paris."),
        (CAPITAL_QUESTION, "Paris."),
        (CAPITAL_QUESTION, "It's Paris."),
        ("Who wrote Hamlet?", "William Shakespeare."),
        ("What is 2+2?", "4"),
        ("What is 2+2?", "The answer is 4."),
        ("What is this vegetable?", "This is a potato."),
        ("What tools do you have?", "I have one tool:\n- Weather reports for a named city."),
        ("Is the report ready?", "Yes."),
        ("Is the report ready?", "The report is ready."),
        ("Which is bigger, Mars or Venus?", "Venus is bigger than Mars."),
        ("List three fruits", "- apple\n- banana\n- cherry"),
        ("Write Python to sum two numbers", "```python\ndef add(a, b):\n    return a + b\n```"),
        ("Hi!", "Hello! How can I help you today?"),
        ("包裹什么时候送到？", "明天。"),
        ("Когда прибудет посылка?", "Посылку доставят завтра утром."),
    ],
)
def test_a_direct_answer_passes(question, answer):
    assert build_analysis(answer, question).relevancy >= 0.75


@pytest.mark.parametrize(
    "answer",
    [
        CAPITAL_QUESTION,
        "what is the capital of france",
        "You asked what the capital of France is.",
        "capital France capital France",
        "The capital of France:",
        f"{CAPITAL_QUESTION} Bananas are rich in potassium.",
        f"{CAPITAL_QUESTION} Good question!",
        "Bananas are yellow.",
        "It is sunny today and I like pizza.",
        "",
    ],
)
def test_repeated_question_or_off_topic_answer_fails(answer):
    assert build_analysis(answer, CAPITAL_QUESTION).relevancy < 0.75


@pytest.mark.parametrize(
    "question", ["How tall is it?", "Tell me more.", "And the height in total?"]
)
def test_a_follow_up_takes_its_topic_from_earlier_turns(question):
    answer = "The Eiffel Tower stands 330 metres high, antennas included."
    assert build_analysis(answer, question, earlier_messages=TOWER_MESSAGES).relevancy >= 0.75
    assert (
        build_analysis(
            "Bananas are a good snack for runners.", question, earlier_messages=TOWER_MESSAGES
        ).relevancy
        < 0.75
    )


def test_a_new_question_is_not_answered_by_the_old_topic():
    assert (
        build_analysis(
            TOWER_MESSAGES[1], "What is the capital of Spain?", earlier_messages=TOWER_MESSAGES
        ).relevancy
        < 0.75
    )


def test_context_links_a_paraphrased_answer_to_the_question():
    context = [
        "To reset a password, open Settings and follow the emailed link.",
        "Our vans are green.",
    ]
    question = "How do I reset my password?"
    answer = "Open your Settings page and follow the emailed link."
    assert build_analysis(answer, question).relevancy < 0.75
    assert build_analysis(answer, question, context).relevancy >= 0.75
    assert build_analysis("Our vans are green.", question, context).relevancy < 0.75
