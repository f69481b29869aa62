"""Policies and answers for tests, read as a user's files would be."""

from textwrap import dedent, indent

import yaml

from scoregate_scorer import Scorer
from scoregate_scorer.lint.load import lint_policy, parse_policy


def build_policy_file(rules):
    """A file around a `quality-scorer` block, given as data or as YAML that starts on line 3."""
    if not isinstance(rules, str):
        return yaml.safe_dump({"policy": {"quality-scorer": rules}}).encode()
    return ("policy:\n  quality-scorer:\n" + indent(dedent(rules).lstrip("\n"), "    ")).encode()


def build_policy(rules):
    return parse_policy(build_policy_file(rules), "p.yaml")


def list_findings(data):
    return [str(finding) for finding in lint_policy(data, "p.yaml").findings]


def build_response(*answers):
    return {"choices": [{"message": {"role": "assistant", "content": a}} for a in answers]}


def score_answers(rules, *answers, request=None):
    return Scorer(build_policy(rules)).score(request, build_response(*answers))
