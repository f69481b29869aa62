import os
from functools import partial
from importlib.util import find_spec

import click

from scoregate_processor.cli.options import PORT_TYPE, ServiceOptions, add_service_options
from scoregate_processor.nli import DEFAULT_MODEL
from scoregate_schemas.errors import ScoregateError


@click.command()
@click.option(
    "--model",
    metavar="NAME_OR_DIR",
    default=DEFAULT_MODEL,
    help="An NLI cross-encoder: its name on the Hugging Face hub, or its directory.",
)
@click.option("--port", type=PORT_TYPE, default=8090, help="0 takes a free one.")
@click.option(
    "--threads",
    type=click.IntRange(1, 256),
    default=min(os.process_cpu_count() or 1, 4),
    help="Cores for the model.",
)
@add_service_options
def command(model: str, port: int, threads: int, service: ServiceOptions) -> None:
    """Serve the NLI endpoint from a local model.

    Workers that have VERDICTAN_NLI_ENDPOINT score nli_entailment through it. If VERDICTAN_NLI_TOKEN
    is set, callers must send it as a bearer token. The first start downloads and converts the
    model.

    \b
    Example:
      scoregate nli &
      VERDICTAN_NLI_ENDPOINT=http://127.0.0.1:8090 scoregate process
    """
    if not all(map(find_spec, ("onnxruntime", "tokenizers"))):
        raise ScoregateError("this needs the nli extra: pip install '.[nli]' in a clone")

    from scoregate_processor.nli.model import CrossEncoder
    from scoregate_processor.nli.model_cache import get_converted_model
    from scoregate_processor.nli.service import serve_nli
    from scoregate_processor.runtime.http import bind_socket
    from scoregate_processor.runtime.loop import run_service
    from scoregate_scorer.engine.remote_calls import NLI_TOKEN_VARIABLE

    encoder = CrossEncoder(get_converted_model(model), threads)
    # Bound last: callers are refused at once, not kept waiting, while the model loads.
    sockets = bind_socket(service.host, port), service.bind_metrics_socket()
    token = os.environ.get(NLI_TOKEN_VARIABLE, "").strip()
    run_service(partial(serve_nli, encoder.predict, token, *sockets))
