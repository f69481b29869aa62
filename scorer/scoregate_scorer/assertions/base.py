"""The interfaces of assertion types. A type is a class whose fields are its `config` options."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple

from scoregate_schemas.codec import Body
from scoregate_scorer.answer import Answer
from scoregate_scorer.config_model import ConfigModel
from scoregate_scorer.remote.client import RemoteClient
from scoregate_scorer.remote.settings import Endpoint, Grader
from scoregate_scorer.text.matching import SearchableText
from scoregate_scorer.thresholds import cap_failed_score

# A score from 0 to 1, and details that explain it. The details never quote the prompt or answer.
type Score = tuple[float, Body]
type ScoreFunction = Callable[[Answer], Score]


class AssertionSettings(NamedTuple):
    """The settings outside `config` that can change how a check scores."""

    threshold: float = 1.0
    is_negated: bool = False  # the engine inverts the score; a check never does


class Example(NamedTuple):
    """An example that the reference page shows and a test runs.

    An answer is given as its text or as a Chat Completions choice. A `verdictan` key in a choice
    is moved to the request.
    """

    config: Body
    passing: str | Body
    failing: str | Body
    request: Body = {}
    preceding_assertions: Sequence[Body] = ()


class BaseCheck(ConfigModel):
    """What every assertion type declares. A type implements `Check`, `RemoteCheck` or both.

    The reference page shows the docstring of each type and the description of each field.
    """

    type_names: ClassVar[tuple[str, ...]]  # the values of `type` that select it
    flat_option: ClassVar[str | None] = None  # the option that a `value` beside `type` sets
    default_threshold: ClassVar[float] = 1.0
    reads_text: ClassVar[bool] = True  # if so, it is skipped on a tool turn that has no text
    reads_context: ClassVar[bool] = False  # if so, a prefix waits for a hosted tool's context
    reads_json: ClassVar[bool] = False  # if so, included tool arguments keep their JSON escapes
    is_search: ClassVar[bool] = False  # it looks for something anywhere, so its negation is a ban
    example: ClassVar[Example]

    @property
    def depends_on_text_end(self) -> bool:
        """Whether a search can lose a match when a line is appended to the text, as `$` does."""
        return True

    @property
    def matches_dotted_words(self) -> bool:
        """Whether a match often has a full stop inside a word, as an e-mail address does."""
        return False

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        """Return lint warnings for options that are valid but probably unintended."""
        return []

    def list_dependencies(self) -> Sequence[str]:
        """Return the names of the earlier assertions whose results this check reads."""
        return ()


class Check(BaseCheck):
    """A check that is scored locally."""

    may_block: ClassVar[bool] = False  # every call waits for a child process

    @abstractmethod
    def score_answer(self, answer: Answer) -> Score:
        """Return the score, or raise `CheckError` or `NotApplicableError`.

        A check that has to wait first calls `limits.require_blocking`, which may raise
        `WouldBlockError`.
        """

    def bind_settings(self, settings: AssertionSettings) -> ScoreFunction:
        """Return the function that scores answers under `settings`. The engine calls this once."""
        return self.score_answer


class MaskableCheck(Check):
    """A search that can list all its matches, so that `on_fail: mask` can hide them."""

    is_search = True

    @abstractmethod
    def find_spans(self, text: SearchableText) -> Iterable[Sequence[int]]:
        """Return the span in `text.raw` of every match, in any order. Spans may overlap."""


class RemoteCheck(BaseCheck):
    """A check that is scored by a remote service.

    A type that is also a `Check` is scored locally when `requires_remote_call` is false.
    """

    def requires_remote_call(self, grader: Grader | None) -> bool:
        """Return whether to use `fetch_score`, given the policy's grader."""
        return True

    @property
    def endpoint(self) -> Endpoint | None:
        """The check's own endpoint, or None if it calls the policy's grader, which is paid for."""
        return None

    @abstractmethod
    async def fetch_score(
        self, answer: Answer, remote: RemoteClient, settings: AssertionSettings
    ) -> Score:
        """Return the score, or raise `RemoteError`, `CheckError` or `NotApplicableError`."""


def combine_pass_and_score(is_passed: bool, score: float | None, threshold: float) -> float:
    """Return the score for a `{pass, score}` result from a user's function or service.

    A stated failure always fails. A stated pass must also reach a `threshold` below 1.
    """
    if score is None:
        return float(is_passed)
    if is_passed:
        return 1.0 if threshold == 1 else score
    return cap_failed_score(score, threshold)
