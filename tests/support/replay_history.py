"""Past events with their decisions, and the complete output of a replay of them."""

import json

from scoregate_processor.archive.store import Archive
from scoregate_processor.archive.tables import EVENTS
from scoregate_schemas import read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.events import VALID_ANSWER, build_event
from tests.support.replay import invoke_cli

# A minimum of 5 characters blocks the second, and a minimum of 20 also the third.
ANSWERS = VALID_ANSWER, "No.", "Soon, I hope."


def build_events(count, start=0):
    return [
        build_event(f"e{n}", ANSWERS[n % 3], context=[VALID_ANSWER], metadata={"shop": f"s{n % 2}"})
        for n in range(start, start + count)
    ]


def encode_decisions(policy, events, **fields):
    """Return the records that a worker would publish under `policy`."""
    builder = DecisionBuilder(Scorer.from_file(policy))
    decisions = (builder.build_decision(raw, read_event(raw)) for raw in events)
    return [encode_json(decision | fields) for decision in decisions]


def encode_policy(policy):
    return Scorer.from_file(policy).policy.build_record().encode()


def compact_events(url):
    """Merge the files of events, and delete the old ones at once, as an erasure does."""
    table = Archive(str(url)).load_table(EVENTS)
    table.optimize.compact()
    table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)


def collect_output(directory, *arguments):
    """Run a replay, and return everything that it prints or writes."""
    changes_path, report_path = directory / "changes.jsonl", directory / "report.html"
    files = "--changes", changes_path, "--report", report_path, "--include-text"
    result = invoke_cli(*arguments, *files, "--id", "compared", "--json")
    assert result.exit_code == 0, result.output
    return {
        "summary": json.loads(result.stdout),
        "changes": changes_path.read_text(),
        "report": report_path.read_text().partition("<footer")[0],  # it has the current time
    }
