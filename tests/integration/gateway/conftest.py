"""Stacks of a worker and two gateways, which all tests of this package share."""

import uuid

import pytest

from tests.support.check import CHECK_RULES, CHECK_TOKEN
from tests.support.events import write_policy
from tests.support.gateway_policy import FALLBACK_MESSAGE, RULES
from tests.support.provider import Provider
from tests.support.stack import Stack


@pytest.fixture(scope="package")
def shared_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset_state()
    return shared_provider


def run_stack(brokers, directory, provider, **rules):
    with Stack(brokers, uuid.uuid4().hex, directory) as stack:
        stack.worker_service = stack.start_worker(
            write_policy(directory / "p.yaml", version="7", **RULES, **rules)
        )
        stack.gateway_service = stack.start_gateway(provider.url, "--metadata-header", "X-Tenant")
        stack.incremental_gateway = stack.start_gateway(
            provider.url, "--stream-mode", "incremental"
        )
        yield stack


@pytest.fixture(scope="package")
def blocking_stack(brokers, tmp_path_factory, shared_provider):
    yield from run_stack(brokers, tmp_path_factory.mktemp("blocking_stack"), shared_provider)


@pytest.fixture(scope="package")
def fallback_stack(brokers, tmp_path_factory, shared_provider):
    action = {"action": "fallback", "fallback_message": FALLBACK_MESSAGE}
    directory = tmp_path_factory.mktemp("fallback_stack")
    yield from run_stack(brokers, directory, shared_provider, failure_action=action)


@pytest.fixture(scope="package")
def check_stack(brokers, tmp_path_factory):
    """Its gateway has a token and no upstream."""
    directory = tmp_path_factory.mktemp("check_stack")
    token_path = directory / "token"
    token_path.write_text(f"{CHECK_TOKEN}\r\n", "utf-8-sig")
    options = ["--check-token-file", token_path, "--max-body-mib=1", "--policy-header=x-policy"]
    with Stack(brokers, uuid.uuid4().hex, directory) as stack:
        stack.worker_service = stack.start_worker(write_policy(directory / "p.yaml", **CHECK_RULES))
        stack.gateway_service = stack.start_gateway(None, *options, "--metadata-header=x-tenant")
        yield stack
