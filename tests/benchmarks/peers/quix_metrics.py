"""The rules and six scores, implemented with commonly used libraries.

Each score is the cheapest approximation of Scoregate's: unigram overlap, with no stemming.
"""

import json
from itertools import pairwise

from jsonschema import Draft202012Validator
from pysbd import Segmenter
from quix_loop import run_application
from rouge_score.rouge_scorer import RougeScorer
from rules import build_checks
from sacrebleu import BLEU

segment = Segmenter().segment
bleu = BLEU(effective_order=True, lowercase=True)
rouge = RougeScorer(["rouge1"])
schema = Draft202012Validator({})


def is_json(text):
    try:
        return schema.is_valid(json.loads(text))
    except ValueError:
        return False


def compute_overlap(reference, text):
    return rouge.score(reference, text)["rouge1"]


def check_answer(request, answer):
    sentences = segment(answer.replace('"', " "))  # pysbd keeps a JSON string whole
    rules = build_checks(lambda _: len(sentences), is_json)
    documents = [document["content"] for document in request["verdictan"]["context_documents"]]
    context_overlap = compute_overlap(" ".join(documents), answer)
    question_overlap = compute_overlap(request["messages"][-1]["content"], answer)
    sentence_overlaps = [compute_overlap(*pair).fmeasure for pair in pairwise(sentences)] or [1]
    return [name for name, predicate in rules.items() if not predicate(answer)], {
        "faithfulness": context_overlap.precision,
        "nli_entailment": context_overlap.fmeasure,
        "relevancy": question_overlap.fmeasure,
        "completeness": question_overlap.recall,
        "coherence": sum(sentence_overlaps) / len(sentence_overlaps),
        "bleu": bleu.sentence_score(answer, documents).score,
    }


run_application(check_answer)
