"""promtool evaluates each scenario at one sample per minute. Only its expected alert may fire."""

import re

import pytest
import yaml

from tests.support.deployed import (
    DEPLOY_DIRECTORY,
    OPERATIONS_PAGE,
    ROOT,
    load_alerts,
    load_yaml,
    require_tool,
    run_command,
)

WORKER, GATEWAY, SINK = 'instance="w"', 'instance="g"', 'instance="s"'
POLICY, WORKER_LAG = f'policy_info{{{WORKER},fingerprint="a"}}', f"lag_records{{{WORKER}}}"
ALLOWS, BLOCKS = (f'decisions_total{{{WORKER},outcome="{name}"}}' for name in ("allow", "block"))
BREAKER, READY = f"gateway_breaker_open{{{GATEWAY}}}", f"gateway_ready{{{GATEWAY}}}"
DATABASE, SINK_LAG = f"audit_database_up{{{SINK}}}", f"lag_records{{{SINK}}}"
ARCHIVE_SINK = 'instance="a"'
STORE, ARCHIVE_LAG = f"archive_store_up{{{ARCHIVE_SINK}}}", f"lag_records{{{ARCHIVE_SINK}}}"
ARCHIVE_IN_FLIGHT = f"in_flight_records{{{ARCHIVE_SINK}}}"
ARCHIVED = f"archive_stored_total{{{ARCHIVE_SINK}}}"
MAINTENANCE_FAILURES = f"archive_maintenance_failures_total{{{ARCHIVE_SINK}}}"

# An hour at 100 decisions a second.
HEALTHY = {
    POLICY: "1x60",
    WORKER_LAG: "500x60",
    ALLOWS: "0+5700x60",
    BLOCKS: "0+300x60",
    f"policy_reload_failing{{{WORKER}}}": "0x60",
    f"dead_letters_total{{{WORKER}}}": "0x60",
    BREAKER: "0x60",
    READY: "1x60",
    f'gateway_requests_total{{{GATEWAY},result="allow"}}': "0+6000x60",
    DATABASE: "1x60",
    SINK_LAG: "3000x60",
    f"audit_stored_total{{{SINK}}}": "0+6000x60",
    # Each sample is from just before a flush, when the lag is highest.
    STORE: "1x60",
    ARCHIVE_LAG: "6100x60",
    ARCHIVE_IN_FLIGHT: "6000x60",
    ARCHIVED: "0+6000x60",
    MAINTENANCE_FAILURES: "0x60",
}
STALE = "1x40 stale"
FIRST_INCREMENT = "_x55 1x5"
SECOND_INCREMENT = "1x55 2x4"
OLD_INCREMENT = "_x20 1x40"
SCRAPE_GAP = "9000x46 stale _x4 9000x8"
EVENT_COUNTERS = {
    "Timeouts": f'gateway_undecided_total{{{GATEWAY},cause="timeout"}}',
    "UnpublishedEvents": f"gateway_unpublished_events_total{{{GATEWAY}}}",
    "DeadLetters": f"dead_letters_total{{{SINK}}}",
    "RecordsLost": f'retention_lost_records_total{{{WORKER},group="g"}}',
    "UnknownPolicy": f'failures_total{{{WORKER},reason="quality.unknown_policy"}}',
    "UnscoredThresholds": f'unscored_total{{{WORKER},metric="faithfulness"}}',
}
RATIO_COUNTERS = {
    "RemoteCallsFailing": f'remote_failures_total{{{WORKER},call="judge"}}',
    "CheckErrors": f'check_errors_total{{{WORKER},check="tone"}}',
    "Unavailable": f'gateway_requests_total{{{GATEWAY},result="breaker"}}',
}
SECOND_POLICY = 'policy_info{instance="w2",fingerprint="b"}'


def build_model_counters(model, allows, blocks):
    return {
        f'model_decisions_total{{{WORKER},model="{model}",outcome="{outcome}"}}': samples
        for outcome, samples in (("allow", allows), ("block", blocks))
    }


# Each scenario has its differences from HEALTHY, and the alert that must fire after 60 minutes.
SCENARIOS = {
    "healthy": ({}, None),
    "every worker exits": ({POLICY: STALE, WORKER_LAG: STALE, BREAKER: "_"}, "NoWorkers"),
    "no worker ever joins": ({WORKER_LAG: "_"}, "NoWorkers"),
    "every gateway exits": ({BREAKER: STALE, READY: STALE}, "NoGateways"),
    "every gateway is unready": ({READY: "1x40 0x19"}, "NoGateways"),
    "one gateway of two is unready": (
        {READY: "0x60", 'gateway_breaker_open{instance="g2"}': "0x60"},
        None,
    ),
    "workers restart": ({WORKER_LAG: "1x58 stale _"}, None),
    "workers fall behind": ({WORKER_LAG: "0+50x60"}, "Lag"),
    "workers are stuck": ({ALLOWS: "9x60", BLOCKS: "0x60"}, "Lag"),
    "a burst passes": ({WORKER_LAG: "0x57 9000x2"}, None),
    "the block rate increases": ({BLOCKS: "0+300x45 15000+1500x14"}, "BlocksJumped"),
    "the block rate is constantly high": ({BLOCKS: "0+3000x60"}, None),
    "a few blocks at low traffic": (
        {WORKER_LAG: "0x60", ALLOWS: "0+1x60", BLOCKS: "0x45 1+1x14"},
        None,
    ),
    "the block rate of one small model increases": (
        build_model_counters("a", "0+96x40 3900+60x19", "0+4x40 200+40x19"),
        "ModelDrift",
    ),
    "the block rate of one model is constantly high": (
        build_model_counters("a", "0+60x60", "0+40x60"),
        None,
    ),
    "a new model has a high block rate": (
        build_model_counters("b", "_x45 0+60x15", "_x45 0+40x15"),
        "ModelDrift",
    ),
    "a model with a few earlier blocks is deployed with a high block rate": (
        build_model_counters("b", "0x44 0+60x15", "0+1x44 44+40x15"),
        "ModelDrift",
    ),
    "a new model has the usual block rate": (
        build_model_counters("b", "_x45 0+94x15", "_x45 0+6x15"),
        None,
    ),
    "a new model has little traffic": (
        build_model_counters("b", "_x40 0+1x20", "_x40 0+9x20"),
        None,
    ),
    "unlabelled models have a high block rate": (
        build_model_counters("other", "_x45 0+60x15", "_x45 0+40x15"),
        None,
    ),
    "a policy is invalid": ({f"policy_reload_failing{{{WORKER}}}": "0x50 1x9"}, "PolicyRejected"),
    "a worker keeps another policy": ({SECOND_POLICY: "1x60"}, "PoliciesDiffer"),
    "a policy rolls out": ({SECOND_POLICY: "_x57 1x3"}, None),
    "the database is down": ({DATABASE: "1x40 0x19"}, "AuditStopped"),
    "the sink exits": ({DATABASE: STALE, SINK_LAG: STALE}, "AuditStopped"),
    "there is no sink": ({DATABASE: "_", SINK_LAG: "_"}, None),
    "the sink falls behind": ({SINK_LAG: "0+500x60"}, "AuditLag"),
    "the store is down": (
        {STORE: "1x20 0x39", MAINTENANCE_FAILURES: "0x20 1+1x39"},
        "ArchiveStopped",
    ),
    "the store is down at startup": (
        {STORE: "0x60", ARCHIVE_LAG: "_", ARCHIVE_IN_FLIGHT: "_", ARCHIVED: "_"},
        "ArchiveStopped",
    ),
    "one archive sink of two cannot write": (
        {'archive_store_up{instance="a2"}': "1x40 0x19"},
        "ArchiveStopped",
    ),
    "the archive sink exits": ({STORE: STALE, ARCHIVE_LAG: STALE}, "ArchiveStopped"),
    "the store restarts": ({STORE: "1x56 0x3", MAINTENANCE_FAILURES: "0x56 1+1x3"}, None),
    "there is no archive": ({STORE: "_", ARCHIVE_LAG: "_", ARCHIVE_IN_FLIGHT: "_"}, None),
    "the archive sink falls behind": ({ARCHIVE_LAG: "6000+500x60"}, "ArchiveLag"),
    "the archive sink has never stored a row": (
        {ARCHIVE_LAG: "9000x60", ARCHIVED: "_"},
        "ArchiveLag",
    ),
    "the archive sink flushes once an hour": (
        {ARCHIVE_LAG: "0+300x60", ARCHIVE_IN_FLIGHT: "0+300x60", ARCHIVED: "18000x60"},
        None,
    ),
    "compaction keeps failing": (
        {MAINTENANCE_FAILURES: "0x20 1+1x39"},
        "ArchiveMaintenanceFailing",
    ),
    "a few compactions conflict": ({MAINTENANCE_FAILURES: "0x20 1x14 2x14 3x9"}, None),
}
for alert, counter in EVENT_COUNTERS.items():
    SCENARIOS[f"{alert}: first increment"] = {counter: FIRST_INCREMENT}, alert
    SCENARIOS[f"{alert}: second increment"] = {counter: SECOND_INCREMENT}, alert
    SCENARIOS[f"{alert}: old increment"] = {counter: OLD_INCREMENT}, None
    SCENARIOS[f"{alert}: old increment, and a gap in scrapes"] = {counter: SCRAPE_GAP}, None
    SCENARIOS[f"{alert}: during a gap in scrapes"] = {counter: "1x47 stale _x4 2x7"}, alert
for alert, counter in RATIO_COUNTERS.items():
    SCENARIOS[f"{alert}: high ratio"] = {counter: "_x45 900+900x15"}, alert
    SCENARIOS[f"{alert}: low ratio"] = {counter: "_x45 1+1x15"}, None
    SCENARIOS[f"{alert}: old increment, and a gap in scrapes"] = {counter: SCRAPE_GAP}, None


def build_series(values, namespace):
    return [
        {
            "series": "scoregate_" + name.replace("{", f'{{namespace="{namespace}",'),
            "values": samples,
        }
        for name, samples in values.items()
    ]


def build_test_case(name, inputs, *firing):
    check = {
        "expr": 'count by (alertname, namespace) (ALERTS{alertstate="firing"})',
        "eval_time": "60m",
        "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in firing],
    }
    return {"name": name, "interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


@pytest.fixture
def run_rule_tests(tmp_path):
    def run_rule_tests(*test_cases):
        tests = {
            "rule_files": [str(DEPLOY_DIRECTORY / "prometheus/alerts.yml")],
            "tests": test_cases,
        }
        (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
        return run_command(*require_tool("promtool"), "test", "rules", tmp_path / "tests.yml")

    return run_rule_tests


def test_prometheus_accepts_its_configuration():
    output = run_command(
        *require_tool("promtool"), "check", "config", DEPLOY_DIRECTORY / "prometheus/prometheus.yml"
    )
    assert "rules found" in output


def test_each_alert_has_a_firing_scenario():
    assert {f"Scoregate{alert}" for _, alert in SCENARIOS.values() if alert} == load_alerts().keys()


def test_each_scenario_fires_only_its_alert_in_its_own_namespace(run_rule_tests):
    inputs, firing = [], []
    for name, (changes, alert) in SCENARIOS.items():
        values = {
            k.replace('instance="', f'instance="{name}/'): v for k, v in (HEALTHY | changes).items()
        }
        inputs += build_series(values, name)
        firing += [f'alertname="Scoregate{alert}",namespace="{name}"'] if alert else []
    assert "SUCCESS" in run_rule_tests(build_test_case("all scenarios", inputs, *firing))


def test_no_workers_fires_when_nothing_was_ever_scraped(run_rule_tests):
    assert "SUCCESS" in run_rule_tests(
        build_test_case("nothing", [], 'alertname="ScoregateNoWorkers"')
    )


def test_the_documented_lines_wrap_the_rules_for_the_prometheus_operator():
    [lines] = re.findall(r"^(\{ printf.*?\}) \| kubectl", OPERATIONS_PAGE.read_text(), re.M | re.S)
    wrapped = yaml.safe_load(run_command("sh", "-c", lines, cwd=ROOT))
    assert (wrapped["kind"], wrapped["spec"]) == (
        "PrometheusRule",
        load_yaml("prometheus/alerts.yml"),
    )


@pytest.mark.parametrize(("shed_per_minute", "expected_ratios"), [(0, []), (3000, [2])])
def test_keda_scales_workers_by_the_load_that_gateways_shed(
    run_rule_tests, shed_per_minute, expected_ratios
):
    trigger = load_yaml("kubernetes/keda/scaled-object.yaml")["spec"]["triggers"][1]
    counters = {
        f'gateway_shed_requests_total{{{GATEWAY},limit="workers"}}': f"0+{shed_per_minute // 4}x20",
        f'gateway_shed_requests_total{{{GATEWAY},limit="memory"}}': "0+500x20",
        f"gateway_wait_seconds_count{{{GATEWAY}}}": "0+750x20",
    }
    check = {
        "expr": trigger["metadata"]["query"],
        "eval_time": "5m",
        "exp_samples": [{"labels": "{}", "value": ratio} for ratio in expected_ratios],
    }
    inputs = build_series(counters, "scoregate")
    assert "SUCCESS" in run_rule_tests(
        {"interval": "15s", "input_series": inputs, "promql_expr_test": [check]}
    )
