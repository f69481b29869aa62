"""The local quality metrics: faithfulness, entailment, relevancy, coherence, completeness, BLEU."""

from scoregate_scorer.quality_metrics.analysis import AnswerAnalysis
from scoregate_scorer.quality_metrics.shared_context import SharedContext

__all__ = ["AnswerAnalysis", "SharedContext"]
