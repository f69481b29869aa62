import os
from collections import Counter

import pytest

from scoregate_processor.local.kafka import LocalKafka
from tests.faults.scenario import FaultScenario
from tests.support.models import MockModelServer
from tests.support.provider import Provider

SEED = os.environ.get("FAULT_SEED", "0")


@pytest.fixture
def kafka(request):
    """A cluster for fault injection. A module's scenarios run there if it is its `brokers`."""
    with LocalKafka(nodes=getattr(request, "param", 1)) as kafka:
        yield kafka


@pytest.fixture
def scenario(stack, request, record_property):
    with Provider(should_record_requests=False) as provider, MockModelServer() as models:
        scenario = FaultScenario(stack, provider, models, f"{SEED} {request.node.name}")
        yield scenario
        scenario.stop_load()
    history = scenario.history
    counts = {"events": len(history.events), "responses": len(history.responses)}
    counts |= {"commits": len(history.commits), "duplicates": history.duplicate_count}
    counts["archived records"] = scenario.archived_count
    record_property("scenario", (counts, dict(scenario.fault_counts)))


def pytest_terminal_summary(terminalreporter):
    """Adds up the scenarios that passed, and shows what each measured."""
    stats, totals, faults = terminalreporter.stats, Counter(), Counter()
    passed = {report.nodeid for report in stats.get("passed", [])}
    for report in stats.get("", []):
        for name, value in report.user_properties if report.nodeid in passed else []:
            if name == "scenario":
                record_counts, fault_counts = value
                totals.update(record_counts, scenarios=1)
                faults.update(fault_counts)
            elif name == "measured":
                terminalreporter.line(f"{report.head_line}: {value}")
    if totals:
        totals["faults"] = faults.total()
        for counts in (faults, totals):
            terminalreporter.line(", ".join(f"{n:,} {name}" for name, n in counts.most_common()))
