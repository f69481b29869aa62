import click

from scoregate_processor.cli.rescoring import (
    RateType,
    RescoringOptions,
    add_rescoring_options,
    print_message,
)


@click.command("calibrate")
@add_rescoring_options
@click.option("--block-rate", type=RateType(), help="The fraction of answers to block or replace.")
@click.option(
    "--max-false-positive-rate",
    type=RateType(),
    help="With --labels: stop the most bad answers within this fraction of the good ones.",
)
def command(
    options: RescoringOptions, block_rate: float | None, max_false_positive_rate: float | None
) -> None:
    """Suggest values for a policy's thresholds, from your own traffic.

    It prints YAML to paste over the policy's `thresholds`. All other rules stay unchanged.

    \b
    Example:
      scoregate calibrate --policy policy-config.yaml --since 7d --block-rate 0.02
      scoregate calibrate --file events.jsonl --labels labels.csv --max-false-positive-rate 2%
    """
    from scoregate_processor.replay.calibration import CalibrationTarget, calibrate_thresholds
    from scoregate_processor.runtime.loop import run_coroutine

    if max_false_positive_rate is not None and not options.label_paths:
        raise click.UsageError("--max-false-positive-rate needs --labels.")
    if (block_rate is not None) == bool(options.label_paths):
        raise click.UsageError("give either --block-rate or --labels.")
    target = CalibrationTarget(block_rate, options.read_labels(), max_false_positive_rate)
    calibration = calibrate_thresholds(
        options.job_config, options.selection, target, options.execution, print_message
    )
    options.print_result(run_coroutine(calibration))
