"""An HTTP proxy that releases only checked answers. Its client is documented at this path."""

from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.enforcement.checked_stream import AnswerWithheldError, check_stream
from scoregate_processor.enforcement.enforcer import apply_masks

__all__ = ["AnswerWithheldError", "DecisionClient", "apply_masks", "check_stream"]
