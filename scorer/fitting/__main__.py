"""`python -m fitting`, from a checkout with the `fit` extra installed."""

from dataclasses import replace
from pathlib import Path

import click

from fitting.fit import Fitter
from fitting.measure import build_report
from fitting.rows import Row, read_training_rows
from scoregate_scorer.quality_metrics.model import load_default_model, write_default_model

_DATA_DIRECTORY = click.argument(
    "data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@click.group()
def main() -> None:
    """DATA_DIRECTORY holds one NAME.jsonl.gz for each labelled set; see docs/scores.md."""


@main.command()
@_DATA_DIRECTORY
def write(data_directory: Path) -> None:
    """Fit to all the rows, and replace the package's weights. Then run `fitting.nli --write`."""
    model = Fitter(_read_required_rows(data_directory)).fit_model()
    previous = load_default_model()
    model.network_weights["entailment"] = previous.network_weights["entailment"]
    write_default_model(replace(model, entailment_risk=previous.entailment_risk))


@main.command()
@_DATA_DIRECTORY
def measure(data_directory: Path) -> None:
    """Print the cross-validated figures as Markdown tables."""
    for line in build_report(_read_required_rows(data_directory)):
        click.echo(line)


def _read_required_rows(data_directory: Path) -> list[Row]:
    rows = read_training_rows(data_directory)
    if not {"faithfulness", "coherence"} <= {row.metric for row in rows if not row.kind}:
        raise click.UsageError(
            f"{data_directory} needs *.jsonl.gz files of faithfulness and coherence rows"
        )
    return rows


main()
