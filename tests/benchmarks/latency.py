"""Latency against offered load, with open-loop arrivals, so that queueing shows."""

from contextlib import suppress

from tests.benchmarks import endpoints
from tests.benchmarks.harness import print_progress
from tests.benchmarks.load import OverloadedError, run_open_loop
from tests.benchmarks.plot import render_latency_plot
from tests.benchmarks.tables import build_result_row

RATES = (25, 50, 100, 200, 400, 700, 1000, 1500, 2000, 3000, 4000, 6000)
_SATURATED_MS = 300
_MAX_P99_MS = 100


def measure_latency_curve(harness, name, endpoint):
    """Measure each of `RATES`, up to the first at which `endpoint` is saturated."""
    curve = {}
    with suppress(OverloadedError):
        for rate in RATES:
            result = curve[rate] = endpoint.measure(
                run_open_loop, harness.scale_amount(max(2, 100 / rate)), rate=rate
            )
            print_progress(
                f"  {name}, {rate}/s: p50 {result['p50']:.1f} ms, p99 {result['p99']:.1f} ms"
            )
            if result["p50"] > _SATURATED_MS:
                break
    return curve


def run_benchmark(harness):
    _, scoregate, peers = endpoints.start_endpoints(harness)
    endpoints_by_name = {"Scoregate": scoregate} | peers
    curves = {
        name: measure_latency_curve(harness, name, endpoint)
        for name, endpoint in endpoints_by_name.items()
    }
    harness.images["latency.svg"] = render_latency_plot(curves)
    highest_rates = {
        name: max(
            (rate for rate, result in curve.items() if result["p99"] < _MAX_P99_MS), default=0
        )
        for name, curve in curves.items()
    }
    summary = "; ".join(f"{name} {rate:,} per second" for name, rate in highest_rates.items())
    yield build_result_row(f"Highest load tried with p99 under {_MAX_P99_MS} ms", summary)
