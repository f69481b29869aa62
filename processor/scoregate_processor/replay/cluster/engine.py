"""Describes everything except the policy text that decides a process's scoring results.

A description maps the name of each part, as an error message prints it, to its version.
"""

import os
import platform
import sys
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import scoregate_processor
import scoregate_schemas
import scoregate_scorer
from scoregate_processor.replay.scoring_job import ScoringJob
from scoregate_schemas.errors import ScoregateError
from scoregate_schemas.metric_definitions import NLI_ENTAILMENT
from scoregate_scorer import decision_builder
from scoregate_scorer.assertions.types.python import PythonFunction
from scoregate_scorer.engine.remote_calls import NLI_ENDPOINT_VARIABLE

type Description = dict[str, str]

# The dependencies whose releases change how an event or a policy is parsed or scored.
_LIBRARIES = (
    "jsonschema-rs",
    "lxml",
    "orjson",
    "phonenumberslite",
    "pydantic",
    "pystemmer",
    "python-stdnum",
    "pyyaml",
    "rapidfuzz",
    "regex",
    "sqlglot",
)
# Not the kernel's extensions: they differ between platforms, and give the results of their source.
_SOURCE_SUFFIXES = (".py", ".json", ".toml", ".lexicon")
_DIGEST_CHARS = 12


def describe_engine() -> Description:
    """`SCORER_VERSION` changes only with a release, so the source files are hashed too."""
    return {"scorer version": decision_builder.SCORER_VERSION} | _describe_installation()


def describe_job(job: ScoringJob) -> Description:
    """Describe what the job's policies take from this process's environment."""
    policy_sets = filter(None, (job.new_policies, job.old_policies))
    scorers = [scorer for policies in policy_sets for scorer in policies.scorers.values()]
    plans = [plan for scorer in scorers for plan in scorer.plans.values()]
    description = {}
    if any(metric.definition is NLI_ENTAILMENT for plan in plans for metric in plan.metrics):
        # Not the URL itself, because each worker may call a server of its own.
        is_set = os.environ.get(NLI_ENDPOINT_VARIABLE, "").strip()
        description[NLI_ENDPOINT_VARIABLE] = "set" if is_set else "not set"
    for check in (step.check for plan in plans for step in plan.steps):
        if isinstance(check, PythonFunction):
            module_name = check.function.partition(":")[0]
            description[f"checksum of the module {module_name}"] = _hash_module(module_name)
    return description


def check_description(description: Description, client_description: Description) -> None:
    """Raise `ScoregateError` if this worker's `description` differs from the client's."""
    differences = [
        f"{name} is {description.get(name)} on the worker and {value} on the client"
        for name, value in client_description.items()
        if description.get(name) != value
    ]
    if differences:
        raise ScoregateError(
            f"refused, because it has another engine version: {'; '.join(differences)}. "
            "Run the workers and the client from one image, with the same variables"
        )


@cache
def _describe_installation() -> Description:
    packages = scoregate_schemas, scoregate_scorer, scoregate_processor
    paths = [
        path
        for package in packages
        for path in sorted(Path(package.__path__[0]).rglob("[!.]*"))
        if path.suffix in _SOURCE_SUFFIXES
    ]
    return {
        "checksum of Scoregate's source": _hash_files(paths),
        "Python": ".".join(platform.python_version_tuple()[:2]),  # it fixes the Unicode version
    } | {name: version(name) for name in _LIBRARIES}


@cache
def _hash_module(name: str) -> str:
    """Cached like the import itself, so a worker that loaded an older file is still refused."""
    path = getattr(sys.modules[name], "__file__", None)
    return _hash_files([Path(path)] if path else [])


def _hash_files(paths: Iterable[Path]) -> str:
    digest = sha256()
    for path in paths:
        digest.update(sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:_DIGEST_CHARS]
