"""`python -m fitting.nli` fits and measures the NLI tier. It requires the `nli` extra."""

import os
import shelve
import zlib
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import batched
from pathlib import Path
from statistics import mean

import click
import orjson

from fitting.entailment import EntailmentExample, fit_entailment
from fitting.fit import Fitter
from fitting.rows import (
    AGENTS,
    EVERYDAY,
    FOLD_COUNT,
    HELD_OUT,
    HELD_OUT_AGENTS,
    Row,
    group_by_set,
    read_own_rows,
    read_training_rows,
)
from fitting.tables import (
    compute_auroc,
    compute_fraction_below,
    format_everyday_table,
    format_table_header,
    format_table_row,
    split_by_label,
)
from scoregate_processor.nli import DEFAULT_MODEL
from scoregate_processor.nli.entailment import EntailmentRequest, predict_claims
from scoregate_processor.nli.labels import LabelProbabilities
from scoregate_processor.nli.model import CrossEncoder
from scoregate_processor.nli.model_cache import get_converted_model
from scoregate_scorer.quality_metrics.grounding.entailment import Prediction
from scoregate_scorer.quality_metrics.model import (
    Model,
    load_default_model,
    write_default_model,
)

# All the rows would take the model an hour, so it reads one in this many.
_SAMPLING_STEPS = {
    "begin_wow": 4,
    "expertqa_support": 3,
    "ragtruth_data2txt": 3,
    EVERYDAY: 1,
    AGENTS: 1,
}
_DEFAULT_SAMPLING_STEP = 2
_PAIRS_PER_WRITE = 200

type Predictions = dict[Row, list[Prediction]]


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--write", is_flag=True, help="Also replace the package's weights for this tier.")
def main(data_directory: Path, write: bool) -> None:
    """Print the tables of docs/nli.md, for the human-labelled sets in DATA_DIRECTORY."""
    fitter = Fitter(read_training_rows(data_directory))
    fold_models = [fitter.fit_without_fold(fold) for fold in range(FOLD_COUNT)]
    rows, held_out = list(filter(_is_sampled, fitter.rows)), read_own_rows(HELD_OUT)
    held_out_agents = read_own_rows(HELD_OUT_AGENTS)
    predictions = _predict_rows(rows + held_out + held_out_agents)
    groundings = {row: row.build_analysis(fold_models[row.fold]).grounding for row in rows}
    examples = [EntailmentExample(row, groundings[row], predictions[row]) for row in rows]
    fold_models = [
        fit_entailment(model, [e for e in examples if e.row.fold != fold])
        for fold, model in enumerate(fold_models)
    ]
    model = fit_entailment(load_default_model(), examples)

    def is_allowed(row: Row) -> bool:
        relevancy = row.build_analysis(model).relevancy or 0
        return _compute_score(row, model, predictions) >= 0.8 and relevancy >= 0.75

    human_rows = [row for row in rows if not row.kind]
    for line in (
        *format_everyday_table(held_out, is_allowed),
        *format_everyday_table(held_out_agents, is_allowed),
        *_report_sets(human_rows, fold_models, predictions),
    ):
        click.echo(line)
    if write:
        write_default_model(model)


def _is_sampled(row: Row) -> bool:
    step = _SAMPLING_STEPS.get(row.set, _DEFAULT_SAMPLING_STEP)
    is_eligible = row.set in (EVERYDAY, AGENTS) or (row.is_grounding and not row.kind)
    return is_eligible and zlib.crc32(row.id.encode()) % step == 0


def _predict_rows(rows: list[Row]) -> Predictions:
    """Return what the service answers. It sees no question, and the documents as one text."""
    analyses = (EntailmentRequest("\n\n".join(r.context), r.answer).build_analysis() for r in rows)
    return dict(zip(rows, predict_claims(_predict_with_cache, analyses), strict=True))


def _predict_with_cache(pairs: Sequence[tuple[str, str]]) -> list[LabelProbabilities]:
    """Inference takes minutes, so predictions are cached in the model's directory."""
    model_directory = get_converted_model(DEFAULT_MODEL)
    encoder = CrossEncoder(model_directory, thread_count=os.process_cpu_count() or 1)
    with shelve.open(model_directory / "predictions") as cache:
        keys = {pair: sha256(orjson.dumps(pair)).hexdigest() for pair in pairs}
        missing = [pair for pair in pairs if keys[pair] not in cache]
        for batch in batched(missing, _PAIRS_PER_WRITE, strict=False):
            for pair, probabilities in zip(batch, encoder.predict(batch), strict=True):
                cache[keys[pair]] = tuple(probabilities)
        return [LabelProbabilities(*cache[keys[pair]]) for pair in pairs]


def _compute_score(row: Row, model: Model, predictions: Predictions) -> float:
    analysis = row.build_analysis(model)
    analysis.predictions = predictions[row]
    return analysis.nli_entailment or 0.0


def _report_sets(rows: list[Row], models: list[Model], predictions: Predictions) -> Iterator[str]:
    yield from format_table_header(
        "Set | Model tier | Fast tier | Good blocked at 0.8 | Bad blocked at 0.8"
    )
    table_rows = []
    for name, set_rows in group_by_set(rows).items():
        scores = split_by_label(set_rows, lambda r: _compute_score(r, models[r.fold], predictions))
        fast_scores = split_by_label(
            set_rows, lambda r: r.build_analysis(models[r.fold]).faithfulness or 0
        )
        rates = [compute_fraction_below(label_scores, 0.8) for label_scores in scores]
        table_rows.append([compute_auroc(*scores), compute_auroc(*fast_scores), *rates])
        yield format_table_row(f"{name} ({len(set_rows)} rows)", table_rows[-1][:2], rates)
    means = [mean(column) for column in zip(*table_rows, strict=True)]
    yield format_table_row("**mean**", means[:2], means[2:])


if __name__ == "__main__":
    main()
