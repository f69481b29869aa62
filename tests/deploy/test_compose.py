from pathlib import Path

import pytest
from platformdirs.unix import Unix

from tests.support.deployed import (
    DEPLOY_DIRECTORY,
    load_dashboard,
    load_yaml,
    read_dockerfile_instructions,
    read_image_variables,
    resolve_compose_config,
)

UPSTREAM = "http://provider.invalid/v1"


@pytest.fixture(scope="module")
def services():
    return resolve_compose_config(SCOREGATE_UPSTREAM=UPSTREAM, COMPOSE_PROFILES="archive")[
        "services"
    ]


def test_the_archive_is_optional_and_by_default_on_a_volume_that_its_user_owns(services):
    default_services = resolve_compose_config(SCOREGATE_UPSTREAM=UPSTREAM)["services"]
    assert services.keys() - default_services.keys() == {"archive"}
    variables, [mount] = services["archive"]["environment"], services["archive"]["volumes"]
    assert variables["SCOREGATE_EVENTS"] == "false"
    assert Path(variables["SCOREGATE_ARCHIVE"]).is_relative_to(mount["target"])
    steps = dict(read_dockerfile_instructions())
    user, group = steps["USER"].split(":")
    assert steps["RUN"] == f"install -d -o {user} -g {group} {mount['target']}"


def test_upstream_is_the_only_required_variable(services):
    assert services["gateway"]["environment"]["SCOREGATE_UPSTREAM"] == UPSTREAM
    with pytest.raises(AssertionError, match="set it to the provider's base URL"):
        resolve_compose_config()


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_bind_mounts_are_existing_directories_and_read_only(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", ())]
    bind_mounts = [mount for mount in mounts if mount["type"] == "bind"]
    assert bind_mounts
    assert all(Path(mount["source"]).is_dir() and mount["read_only"] for mount in bind_mounts)


def test_no_service_has_or_requires_a_password():
    services = load_yaml("compose.yaml")["services"]
    assert "PASSWORD" not in (DEPLOY_DIRECTORY / "compose.yaml").read_text()
    assert services["postgres"]["network_mode"] == "none"
    assert (
        services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    )


def test_each_read_only_service_has_a_writable_temporary_directory(services):
    read_only = [service for service in services.values() if service.get("read_only")]
    assert [service["tmpfs"] for service in read_only] == [["/tmp"]] * 4


def test_image_stores_state_and_caches_in_the_temporary_directory(monkeypatch):
    for name, value in (read_image_variables() | {"HOME": "/"}).items():
        monkeypatch.setenv(name, value)
    directories = Unix("scoregate")
    assert directories.user_state_path.is_relative_to("/tmp")
    assert directories.user_cache_path.is_relative_to("/tmp")


def test_kafkas_internal_topics_fit_on_one_broker(services):
    settings = services["kafka"]["environment"]
    assert settings["KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR"] == "1"
    assert settings["KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR"] == "1"
    assert settings["KAFKA_TRANSACTION_STATE_LOG_MIN_ISR"] == "1"


@pytest.mark.parametrize(("variables", "version"), [({}, "17"), ({"POSTGRES_VERSION": "18"}, "18")])
def test_postgres_keeps_its_data_on_its_volume_in_any_version(variables, version):
    postgres = resolve_compose_config(SCOREGATE_UPSTREAM=UPSTREAM, **variables)["services"][
        "postgres"
    ]
    targets = {mount["source"]: mount["target"] for mount in postgres["volumes"]}
    assert postgres["image"] == f"postgres:{version}"
    assert postgres["environment"]["PGDATA"] == targets["postgres"]


def test_prometheus_scrapes_each_service_on_the_images_port():
    [discovery] = load_yaml("prometheus/prometheus.yml")["scrape_configs"][0]["dns_sd_configs"]
    services = load_yaml("compose.yaml")["services"]
    assert discovery["names"] == [name for name in services if "build" in services[name]]
    assert str(discovery["port"]) == read_image_variables()["SCOREGATE_METRICS_PORT"]


def test_the_dashboards_panels_fill_its_grid_and_do_not_overlap():
    positions = [panel["gridPos"] for panel in load_dashboard()["panels"]]
    cells = [
        (box["y"] + y, box["x"] + x)
        for box in positions
        for y in range(box["h"])
        for x in range(box["w"])
    ]
    assert sorted(cells) == [divmod(index, 24) for index in range(len(cells))]
