"""What several `audit` commands print on stderr: progress and warnings."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from scoregate_processor.report.text import escape_unprintable
from scoregate_processor.runtime.progress import show_progress

if TYPE_CHECKING:
    from scoregate_processor.audit.reader import AuditReader
    from scoregate_processor.audit.search import DecisionFilter

_PROGRESS_STEP = 1000


def warn_of_incomplete_replay(reader: AuditReader, decision_filter: DecisionFilter) -> str | None:
    """Print the warning on stderr, and return it."""
    if warning := reader.describe_incomplete_replay(decision_filter.replay_id):
        click.echo(escape_unprintable(warning), err=True)
    return warning


def track_progress[Item](
    label: str, items: Iterable[Item], is_quiet: bool = False
) -> Iterator[Item]:
    with show_progress(label, None, is_quiet) as report_progress:
        for item_count, item in enumerate(items, 1):
            if item_count % _PROGRESS_STEP == 0:
                report_progress(_PROGRESS_STEP)
            yield item
