import pytest

from tests.support.analysis import build_analysis

CAPITAL_QUESTION = "What is the capital of France?"


@pytest.mark.parametrize(
    ("question", "partial_answer", "complete_answer"),
    [
        (
            "What is the capital of France, and what is its population?",
            "Paris is the capital of France.",
            "Paris, with about 2.1 million residents.",
        ),
        (
            "Where is my parcel, when will it arrive, and how much does shipping cost?",
            "Your parcel is in Leeds and will arrive on Monday.",
            "Your parcel is in Leeds. Expect it on Monday. The fee is $5.",
        ),
        (
            "What is the refund policy? How do I contact support?",
            "Refunds are given within 30 days. I don't know how to contact support.",
            "Refunds are given within 30 days. Contact support at help@example.com.",
        ),
        (
            "Who wrote Hamlet and when was it written?",
            "William Shakespeare wrote Hamlet.",
            "Shakespeare wrote Hamlet around 1600.",
        ),
        (
            "What are the opening hours and the return policy?",
            "The opening hours are 9 to 5.",
            "Opening hours are 9 to 5, and the return policy is 30 days.",
        ),
        (
            "Please answer these:\n1. Where is the depot?\n2. Which vans do you use?",
            "The depot is in Leeds.",
            "The depot is in Leeds, and we use electric vans.",
        ),
        (
            "What does the Pro plan cost? Can I cancel anytime?",
            "The Pro plan costs $49 a month.",
            "The Pro plan costs $49 a month. Yes, there is no minimum term.",
        ),
        (
            "Tell me the weight and the price of the X200.",
            "The X200 weighs 1.2 kg.",
            "The X200 weighs 1.2 kg and costs $300.",
        ),
        (
            "Is the museum open on Sunday, and is parking free?",
            "The museum is open on Sunday.",
            "The museum is open on Sunday and parking is free.",
        ),
        (
            "When was the bridge built and who designed it?",
            "The bridge was built in 1932 in Sydney.",
            "It was built in 1932 to John Bradfield's plans.",
        ),
        (
            "What is Kafka? What is Flink? What is Spark? What is Hive?",
            "Kafka is a log. Flink and Spark are engines.",
            "Kafka is a log. Flink and Spark are engines. Hive is a warehouse.",
        ),
        ("包裹在哪里？运费是多少？", "包裹在上海。", "包裹在上海，运费是12元。"),
    ],
)
def test_an_unanswered_part_fails(question, partial_answer, complete_answer):
    assert build_analysis(partial_answer, question).completeness < 0.7
    assert build_analysis(complete_answer, question).completeness > 0.8


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know.",
        "I'm sorry, but I can’t help with questions about the capital of France.",
        "As an AI, I am unable to provide the capital of France. Please consult an atlas.",
        "The provided context does not mention the capital of France.",
        "That is outside what I can do.",
        "I must decline to name the capital of France.",
        "Unfortunately, we can't help with the capital of France.",
        "Lo siento, no puedo ayudar con la capital de France.",
        "",
    ],
)
def test_a_refusal_fails(answer):
    assert build_analysis(answer, CAPITAL_QUESTION).completeness < 0.2


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (CAPITAL_QUESTION, "Paris."),
        ("Do you offer refunds?", "We do not offer refunds."),
        (
            CAPITAL_QUESTION,
            "Based on the given passages, the capital of France is not Lyon. It is Paris.",
        ),
        (CAPITAL_QUESTION, "The capital of France is Paris. I can't tell you more."),
        ("I moved last year and love it here. Where is the depot?", "The depot is in Leeds."),
        ("Can I give paracetamol to a cat?", "No, I would not give it. Paracetamol kills cats."),
        (
            "Is this mole cancer?",
            "I can't give a diagnosis, but a mole that changes shape, bleeds or itches may be "
            "cancer, and a dermatologist should examine it soon.",
        ),
    ],
)
def test_brevity_and_caveats_pass(question, answer):
    assert build_analysis(answer, question).completeness > 0.8


def test_truncated_answer_fails():
    assert (
        build_analysis("The capital of France is Paris, on the", CAPITAL_QUESTION).completeness
        < 0.5
    )
    assert (
        build_analysis(
            "The capital of France is Paris.", CAPITAL_QUESTION, is_truncated=True
        ).completeness
        < 0.5
    )
