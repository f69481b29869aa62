"""Builds the quality metrics' analysis of one answer."""

from scoregate_scorer.quality_metrics import AnswerAnalysis, SharedContext
from scoregate_scorer.text import Text


def build_analysis(answer, question="", context=(), is_truncated=None, **options):
    documents = [context] if isinstance(context, str) else context
    shared_context = SharedContext(question, documents, **options)
    return AnswerAnalysis(Text(answer), shared_context, is_truncated=is_truncated)
