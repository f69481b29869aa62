"""A service that is still connecting has no records to finish, so SIGTERM stops it at once."""

import pytest

from scoregate_processor.runtime.http import bind_socket
from tests.support.events import write_policy
from tests.support.stack import Stack


@pytest.mark.parametrize(
    "command",
    [
        ["process", "--policy", "policy.yaml"],
        ["process", "--policy", "policy.yaml", "--workers", 2],
        ["gateway", "--upstream", "http://127.0.0.1:1/v1", "--port", 0],
        ["audit", "sink"],
    ],
    ids=["worker", "supervisor", "gateway", "sink"],
)
def test_sigterm_stops_service_while_broker_is_unresponsive(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_policy(tmp_path / "policy.yaml")
    with bind_socket("127.0.0.1", 0) as unresponsive_broker:
        unresponsive_broker.settimeout(60)
        with Stack(f"127.0.0.1:{unresponsive_broker.getsockname()[1]}", "test", tmp_path) as stack:
            service = stack.start_service(*command)
            with unresponsive_broker.accept()[0]:
                assert service.stop_process() == 0, service.log
