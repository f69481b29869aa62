"""Lint for the parts of a policy that make remote calls."""

from collections.abc import Iterator

from scoregate_scorer.assertions.types.graded import GradedCheck
from scoregate_scorer.policy.assertion import UnsupportedCheck, is_remote_check
from scoregate_scorer.policy.finding import (
    SECRET_PATTERN,
    Finding,
    KeyPath,
    build_error,
    build_warning,
)
from scoregate_scorer.policy.model import Rules
from scoregate_scorer.remote.settings import CallOptions


def lint_grading(rules: Rules) -> Iterator[Finding]:
    enabled = {n: entry for n, entry in enumerate(rules.assertions) if entry.enabled}
    if rules.grader:
        checks = (entry.config for entry in enabled.values())
        if not any(
            isinstance(c, UnsupportedCheck) or is_remote_check(c, rules.grader) for c in checks
        ):
            yield build_warning(
                ("grader",), "is never called; add a graded assertion, or remove it"
            )
        return
    for index, entry in enabled.items():
        check, path = entry.config, ("assertions", index)
        if isinstance(check, GradedCheck) and check.needs_grader:
            yield build_error(path, f"{entry.type} needs a model; add a grader block")
        elif isinstance(check, GradedCheck) and check.has_local_estimate and entry.is_gating:
            fix = "add a grader block, or set mode: audit"
            yield build_warning(path, f"{entry.type} would block on a rough local estimate; {fix}")


def lint_judge(rules: Rules) -> Iterator[Finding]:
    judge = rules.judge
    if not judge or not judge.enabled:
        return
    if judge.sampling_rate == 0:
        yield build_warning(("judge", "sampling_rate"), "the judge is never called at 0; raise it")
    if judge.threshold == 0:
        yield build_warning(("judge", "threshold"), "cannot fail at 0; raise it")
    elif "warn_threshold" in judge.model_fields_set and judge.warn_threshold > judge.threshold:
        yield build_warning(("judge", "warn_threshold"), "is never used above threshold; lower it")


def lint_secrets(rules: Rules) -> Iterator[Finding]:
    """A policy is published to Kafka, including a key that was pasted in place of a variable."""
    sections: dict[KeyPath, object] = {("grader",): rules.grader, ("judge",): rules.judge}
    sections |= {("assertions", n, "config"): e.config for n, e in enumerate(rules.assertions)}
    for path, section in sections.items():
        ref = section.secret_key_ref if isinstance(section, CallOptions) else None
        if ref and SECRET_PATTERN.search(ref.env):
            fix = "put the key in a variable, and write that variable's name"
            yield build_error((*path, "secret_key_ref", "env"), f"looks like a key; {fix}")
