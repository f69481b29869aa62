"""A pack's offline tests: one file each, with an exchange and its expected decision."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, model_validator

from scoregate_schemas import Outcome
from scoregate_schemas.codec import Body, decode_json
from scoregate_schemas.decision import UNREADABLE_RESPONSE
from scoregate_schemas.errors import InputError
from scoregate_schemas.event import MAX_EVENT_BYTES
from scoregate_schemas.providers.openai_chat.examples import (
    build_conversation_request,
)
from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer.config_model import ConfigModel, resolve_scalars
from scoregate_scorer.engine.result import Result
from scoregate_scorer.policy.document import DocumentError, parse_document
from scoregate_scorer.policy.finding import Finding, redact_name
from scoregate_scorer.policy.model import Rules
from scoregate_scorer.policy.validation import validate_section
from scoregate_scorer.policy_source import PACK_POLICY_FILE
from scoregate_scorer.scorer import Scorer

_YAML_SUFFIXES = (".yaml", ".yml")

# The gateway writes its verdicts in capitals, and people copy them from there.
_ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class CaseMessage(ConfigModel):
    """A misspelt role would silently remove the question from the test."""

    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]


class CaseInput(ConfigModel):
    messages: list[CaseMessage] = []
    request: Body = {}
    upstream_response: Body

    @model_validator(mode="after")
    def _validate_single_conversation(self) -> Self:
        if self.merged_request | self.request != self.merged_request:
            raise ValueError("give either messages or request.messages, not both")
        return self

    @property
    def merged_request(self) -> Body:
        return self.request | build_conversation_request([dict(m) for m in self.messages])


class Expectation(ConfigModel):
    verdict: Annotated[Literal["allow", "block"] | None, _ANY_CASE] = None
    outcome: Annotated[Outcome | None, _ANY_CASE] = None
    action: Annotated[Literal["retry", "mask", "none"] | None, _ANY_CASE] = None
    reason_code: str | None = None
    failures: list[str] | None = None  # a fallback's reason code does not name them

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError(
                "checks nothing; give a verdict, outcome, action, reason_code or failures"
            )
        return self


class Case(ConfigModel):
    model_config = ConfigDict(extra="ignore")  # allows a description

    name: str | None = None
    input: CaseInput
    expected: Expectation

    @model_validator(mode="after")
    def _validate_response(self) -> Self:
        """An unreadable response always blocks, so a test of a block would pass by accident."""
        is_intended = UNREADABLE_RESPONSE in (
            self.expected.reason_code,
            *(self.expected.failures or ()),
        )
        if not is_intended and not read_exchange(None, self.input.upstream_response).choices:
            raise ValueError(
                "input.upstream_response has no answer in the format of a supported API"
            )
        return self


class PackFiles(NamedTuple):
    cases: list[Path]
    skipped: list[Path]  # other files, links to directories, and unreadable directories


@dataclass(frozen=True)
class CaseResult:
    name: str
    file: Path
    expected: Body
    result: Result
    rules: Rules

    @property
    def actual(self) -> Body:
        return {
            "verdict": self.result.verdict,
            "outcome": self.result.outcome,
            "action": self.result.action or "none",
            "reason_code": self.result.reason_code,
            "failures": self.result.details["failures"],
        }

    @property
    def is_passed(self) -> bool:
        return all(self.actual[key] == value for key, value in self.expected.items())

    def build_summary(self) -> Body:
        comparison = {
            "passed": self.is_passed,
            "expected": self.expected,
            "details": self.result.details,
        }
        return {"name": self.name, "file": str(self.file)} | self.actual | comparison


def get_tests_directory(policy_path: Path) -> Path:
    """A pack has `tests/` to itself. The policies of one directory share it, by file name."""
    tests_directory = policy_path.parent / "tests"
    is_pack = policy_path.name == PACK_POLICY_FILE
    return tests_directory if is_pack else tests_directory / policy_path.stem


def list_pack_files(tests_directory: Path) -> PackFiles:
    """List the directory and its subdirectories, without hidden entries. Raises `InputError`."""
    pack_files = PackFiles(cases=[], skipped=[])

    def skip_directory(error: OSError) -> None:
        pack_files.skipped.append(Path(error.filename))

    for directory, subdirectory_names, file_names in tests_directory.walk(on_error=skip_directory):
        subdirectory_names[:] = sorted(n for n in subdirectory_names if not n.startswith("."))
        for file in sorted(directory / name for name in file_names if not name.startswith(".")):
            is_case = file.suffix.lower() in (".json", *_YAML_SUFFIXES)
            (pack_files.cases if is_case else pack_files.skipped).append(file)
    if not pack_files.cases:
        raise InputError(f"no test found: {tests_directory} holds no .json or .yaml file")
    return pack_files


def run_case(scorer: Scorer, file: Path) -> CaseResult:
    """Raises `InputError` if the file is invalid, which is not the same as a failed test."""
    findings: list[Finding] = []
    case = validate_section(Case, _read_case_file(file), (), findings)
    if case is None:
        raise InputError("; ".join(finding.text for finding in findings))
    result = scorer.score(case.input.merged_request, case.input.upstream_response)
    expected = case.expected.model_dump(exclude_none=True)
    return CaseResult(case.name or file.stem, file, expected, result, scorer.policy.rules)


def _read_case_file(file: Path) -> Body:
    try:
        if file.stat().st_size > MAX_EVENT_BYTES:
            raise InputError("the file is larger than 8 MiB")
        if file.suffix.lower() in _YAML_SUFFIXES:
            parsed = _parse_yaml(file.read_bytes())
        else:
            parsed = json.loads(file.read_bytes(), object_pairs_hook=_reject_duplicate_keys)
        parsed = decode_json(json.dumps(parsed).encode())  # so that it is read as an event would be
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise InputError("must be one JSON object, with input and expected")
    return parsed


def _parse_yaml(content: bytes) -> Any:
    try:
        document = parse_document(content)
    except DocumentError as error:
        finding = error.finding
    else:
        if not document.findings:
            return resolve_scalars(document.data)
        finding = document.findings[0]
    raise InputError(f"line {finding.line}: {finding.text}")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> Body:
    fields: Body = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"duplicate key {redact_name(key)}; keep one")
        fields[key] = value
    return fields
