import secrets
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import click

from scoregate_processor.cli.outputs import OUTPUT_PATH, validate_output_paths
from scoregate_processor.cli.rescoring import (
    RateType,
    RescoringOptions,
    add_rescoring_options,
    print_message,
)
from scoregate_processor.cli.segment_options import segment_keys_option

_MAX_ID_CHARS = 128


@click.command("replay")
@add_rescoring_options
@click.option(
    "--against",
    "old_policy_path",
    type=click.Path(path_type=Path),
    help="Compare with this policy, or directory, instead of the decisions topic.",
)
@click.option(
    "--no-baseline",
    "skip_baseline",
    is_flag=True,
    help="Compare with nothing, and report which answers the policy stops.",
)
@segment_keys_option
@click.option("--report", "report_path", type=OUTPUT_PATH, help="Write an HTML report here.")
@click.option(
    "--include-text", is_flag=True, help="Quote prompts, answers and evidence in the report."
)
@click.option(
    "--changes",
    "changes_path",
    type=OUTPUT_PATH,
    help="Write each changed event here, as JSON Lines.",
)
@click.option(
    "--max-newly-allowed",
    type=RateType(),
    help="Exit 2 if more than this fraction of the stopped answers would now be allowed.",
)
@click.option(
    "--max-newly-stopped",
    type=RateType(),
    help="Exit 2 if more than this fraction of the allowed answers would now be stopped.",
)
@click.option(
    "--gate-segments",
    is_flag=True,
    help="Also exit 2 if a segment of --by exceeds one of those two limits by more than chance.",
)
@click.option(
    "--fail-on-change",
    "max_change_rate",
    type=RateType(),
    help="Exit 2 if more than this fraction of the events changed or could not be compared, "
    "or if no event could be scored for a threshold.",
)
@click.option(
    "--mistakes",
    "mistakes_path",
    type=OUTPUT_PATH,
    help="Write each labelled answer that the policy gets wrong here, as JSON Lines.",
)
@click.option(
    "--max-false-positive-rate",
    type=RateType(),
    help="Exit 2 if the policy stops more than this fraction of the good answers.",
)
@click.option(
    "--min-true-positive-rate",
    type=RateType(),
    help="Exit 2 if the policy stops less than this fraction of the bad answers.",
)
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit 2 if the policy stops more good answers, or fewer bad ones, than the baseline.",
)
@click.option("--publish", is_flag=True, help="Send the new decisions to the replays topic.")
@click.option("--id", "given_id", help="Name the replay, or resume an interrupted one.")
def command(
    options: RescoringOptions,
    old_policy_path: Path | None,
    skip_baseline: bool,
    segment_keys: tuple[str, ...],
    report_path: Path | None,
    include_text: bool,
    changes_path: Path | None,
    max_newly_allowed: float | None,
    max_newly_stopped: float | None,
    gate_segments: bool,
    max_change_rate: float | None,
    mistakes_path: Path | None,
    max_false_positive_rate: float | None,
    min_true_positive_rate: float | None,
    fail_if_worse: bool,
    publish: bool,
    given_id: str | None,
) -> None:
    """Score past events under a policy, and say what would change.

    The baseline is the decisions topic, with --file too, unless --against names the old policy
    or you give --no-baseline. Live offsets, decisions and audit rows are never modified.

    \b
    Example:
      scoregate replay --policy new.yaml --since 24h --report replay.html
      scoregate replay --policy new.yaml --against old.yaml --file events.jsonl
      scoregate replay --policy new.yaml --no-baseline --file events.jsonl
      scoregate replay --policy new.yaml --since 24h --by metadata.tenant --max-newly-stopped 2%
      scoregate replay --policy new.yaml --since 7d --labels feedback.csv --fail-if-worse
    """
    from scoregate_processor.replay.direction_gate import DirectionGate
    from scoregate_processor.replay.label_gate import LabelGate
    from scoregate_processor.replay.runner import ReplayRunner
    from scoregate_processor.replay.scoring_job import PolicySnapshot
    from scoregate_processor.runtime.loop import run_coroutine

    if given_id is not None and not _is_valid_id(given_id):
        raise click.UsageError(f"--id must be 1 to {_MAX_ID_CHARS} printable characters.")
    if include_text and not report_path:
        raise click.UsageError("--include-text needs --report.")
    if skip_baseline and old_policy_path:
        raise click.UsageError("give either --against or --no-baseline.")
    if skip_baseline and (fail_if_worse or max_newly_allowed is not None):
        option_name = "--fail-if-worse" if fail_if_worse else "--max-newly-allowed"
        raise click.UsageError(f"{option_name} needs a baseline; remove --no-baseline.")
    direction_gate = DirectionGate(max_newly_allowed, max_newly_stopped, gate_segments)
    if gate_segments and not (segment_keys and direction_gate.is_enabled):
        raise click.UsageError(
            "--gate-segments needs --by, and --max-newly-allowed or --max-newly-stopped."
        )
    label_gate = LabelGate(max_false_positive_rate, min_true_positive_rate, fail_if_worse)
    if (label_gate.is_enabled or mistakes_path) and not options.label_paths:
        raise click.UsageError(
            "--mistakes, --max-false-positive-rate, --min-true-positive-rate and --fail-if-worse "
            "need --labels."
        )
    policy, old_policy = options.job_config.policy, None
    if old_policy_path:
        source = replace(policy.source, path=old_policy_path, is_directory=old_policy_path.is_dir())
        old_policy = PolicySnapshot.from_source(source)
    policy_paths = [file.path for file in policy.files + (old_policy.files if old_policy else [])]
    _validate_outputs(
        [path for path in (report_path, changes_path, mistakes_path) if path],
        options.selection.files,
        [*policy_paths, *options.label_paths],
    )
    replay_id = given_id or _generate_id()
    runner = ReplayRunner(
        replay_id=replay_id,
        is_id_generated=not given_id,
        job_config=replace(
            options.job_config,
            old_policy=old_policy,
            published_replay_id=replay_id if publish else None,
            segment_keys=segment_keys,
        ),
        selection=options.selection,
        execution=options.execution,
        notify=print_message,
        has_baseline=not skip_baseline,
        labels=options.read_labels(),
        direction_gate=direction_gate,
        mistakes_path=mistakes_path,
        report_path=report_path,
        changes_path=changes_path,
        include_text=include_text,
    )
    result = run_coroutine(runner.run_replay())
    options.print_result(result)
    if report_path:
        print_message(f"The report is {report_path}")
    if failures := result.list_gate_failures(max_change_rate, label_gate):
        print_message(f"Failed: {'; '.join(failures)}.")
        sys.exit(2)


def _validate_outputs(
    output_paths: Sequence[Path], file_arguments: Sequence[str], other_inputs: Sequence[str | Path]
) -> None:
    from scoregate_processor.replay.event_files import (
        is_directory_argument,
        list_event_files,
        would_list_path,
    )

    if not output_paths:
        return
    directories = [Path(argument) for argument in file_arguments if is_directory_argument(argument)]
    # A file in a directory may be a symbolic link to an output path.
    event_paths = [path for d in directories for path in list_event_files(d).event_paths]
    validate_output_paths(output_paths, [*file_arguments, *event_paths, *other_inputs])
    for directory, path in product(directories, output_paths):
        if would_list_path(directory, path):
            raise click.UsageError(
                f"the next replay of {directory} would read {path} as events; write it elsewhere."
            )


def _is_valid_id(replay_id: str) -> bool:
    return bool(replay_id.strip()) and replay_id.isprintable() and len(replay_id) <= _MAX_ID_CHARS


def _generate_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
