"""The options of a comparison between two periods, which `audit stats` and `audit report` share."""

from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from scoregate_processor.cli.options import Command
from scoregate_processor.cli.rescoring import RateType
from scoregate_processor.cli.segment_options import segment_keys_option
from scoregate_processor.runtime.times import parse_duration
from scoregate_schemas.errors import InputError

if TYPE_CHECKING:
    from scoregate_processor.stats.comparison import DriftCriteria
    from scoregate_processor.stats.summary import TimeRange

_DEFAULT_KEYS = ("response_model",)
_COMPARISON_PARAMETERS = ("min_rate_change", "min_score_change", "only_worse", "version_key")


class Grouping(NamedTuple):
    keys: tuple[str, ...]
    period: timedelta | None
    criteria: DriftCriteria

    def build_time_range(self, since: datetime | None, until: datetime | None) -> TimeRange:
        from scoregate_processor.stats.summary import TimeRange, build_comparison_range

        if self.period is None:
            return TimeRange(since, until)
        if since:
            raise InputError("--since cannot be used with --compare, whose periods end at --until")
        return build_comparison_range(until or datetime.now(UTC), self.period)


def add_grouping_options(command: Command) -> Command:
    """Add `--by` and the options of a comparison, and pass them to `command` as `grouping`."""

    @segment_keys_option
    @click.option(
        "--compare",
        metavar="DURATION",
        help="Compare the last period of this length, such as 7d, with the one before.",
    )
    @click.option(
        "--min-rate-change",
        type=RateType(),
        default="2%",
        help="A stop rate has drifted if its whole interval is beyond this difference.",
    )
    @click.option(
        "--min-score-change",
        type=click.FloatRange(0, 100),
        default=2,
        help="The same for a mean score, in points from 0 to 100.",
    )
    @click.option(
        "--only-worse", is_flag=True, help="Only a higher stop rate or a lower score is drift."
    )
    @click.option(
        "--version-key",
        metavar="KEY",
        multiple=True,
        help="A key of --by whose new values replace old ones, as those of a model do.",
    )
    @wraps(command)
    def invoke_with_grouping(
        segment_keys: tuple[str, ...],
        compare: str | None,
        min_rate_change: float,
        min_score_change: float,
        only_worse: bool,
        version_key: tuple[str, ...],
        **options: Any,
    ) -> Any:
        from scoregate_processor.stats.comparison import MODEL_KEYS, DriftCriteria

        keys = segment_keys or _DEFAULT_KEYS
        if compare is None:
            _reject_comparison_options()
        if unknown_keys := [key for key in version_key if key not in keys]:
            raise InputError(f"--version-key must be a key of --by, got {unknown_keys[0]!r}")
        if not min_score_change >= 0:  # `FloatRange` accepts NaN, with which nothing would drift
            raise InputError("--min-score-change must be a number from 0 to 100")
        version_keys = (*MODEL_KEYS, *version_key)
        criteria = DriftCriteria(min_rate_change, min_score_change, only_worse, version_keys)
        period = None if compare is None else _parse_period(compare)
        return command(grouping=Grouping(keys, period, criteria), **options)

    return invoke_with_grouping


def _parse_period(text: str) -> timedelta:
    if not (period := parse_duration(text)):
        raise InputError(f"--compare must be a positive duration (6h, 7d, 2w), got {text!r}")
    return period


def _reject_comparison_options() -> None:
    context = click.get_current_context()
    for name in _COMPARISON_PARAMETERS:
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise InputError(f"--{name.replace('_', '-')} needs --compare")
