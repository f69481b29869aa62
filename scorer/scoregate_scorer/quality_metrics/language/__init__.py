"""What the quality metrics know about each language, and which one a text is in."""

from scoregate_scorer.quality_metrics.language.detection import (
    detect_document_language,
    detect_language,
)
from scoregate_scorer.quality_metrics.language.model import (
    NOT,
    Language,
    is_number_term,
    load_language,
)

__all__ = [
    "NOT",
    "Language",
    "detect_document_language",
    "detect_language",
    "is_number_term",
    "load_language",
]
