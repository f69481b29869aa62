import os

import pytest
from yarl import URL

from scoregate_processor.gateway.upstream import find_proxy_url
from scoregate_schemas.errors import InputError

PROVIDER_URL = URL("https://provider.invalid/v1")


@pytest.fixture(autouse=True)
def _clear_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("value", "expected_url"),
    [
        ("proxy.invalid:3128", "http://proxy.invalid:3128"),
        ("user:password@proxy.invalid:3128", "http://user:password@proxy.invalid:3128"),
        ("https://proxy.invalid", "https://proxy.invalid"),
    ],
)
def test_proxy_scheme_defaults_to_http(monkeypatch, value, expected_url):
    monkeypatch.setenv("HTTPS_PROXY", value)
    assert find_proxy_url(PROVIDER_URL) == URL(expected_url)
    monkeypatch.setenv("NO_PROXY", "provider.invalid")
    assert find_proxy_url(PROVIDER_URL) is None


@pytest.mark.parametrize("value", ["socks5://user:canary@proxy.invalid", "proxy.invalid:canary"])
def test_invalid_proxy_is_refused_without_its_value(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(InputError, match="HTTPS_PROXY") as raised:
        find_proxy_url(PROVIDER_URL)
    assert "canary" not in str(raised.value)
