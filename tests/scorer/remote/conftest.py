import pytest

from tests.support.models import MockModelServer


@pytest.fixture
def models(monkeypatch):
    monkeypatch.delenv("VERDICTAN_NLI_ENDPOINT", raising=False)
    with MockModelServer() as server:
        yield server
