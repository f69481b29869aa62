"""Scores LLM answers against a `quality-scorer` policy. This library does not use Kafka."""

from scoregate_scorer.engine.result import Result
from scoregate_scorer.lint.load import PolicyError, build_policy, load_policy, parse_policy
from scoregate_scorer.policy.model import Policy
from scoregate_scorer.scorer import Scorer, compile_policy

__all__ = [
    "Policy",
    "PolicyError",
    "Result",
    "Scorer",
    "build_policy",
    "compile_policy",
    "load_policy",
    "parse_policy",
]
