from types import SimpleNamespace

import pytest
from aiohttp import HttpVersion10
from aiohttp.test_utils import make_mocked_request

from scoregate_processor.gateway.check_access import authorize_check
from scoregate_processor.gateway.errors import GatewayError
from scoregate_processor.runtime.http import is_loopback_host
from scoregate_processor.runtime.tokens import read_token_file
from scoregate_schemas.errors import InputError


def get_status(headers, token=None, host="127.0.0.1", **options):
    config = SimpleNamespace(check_token=token, is_on_loopback=is_loopback_host(host))
    request = make_mocked_request("POST", "/", {"Host": "localhost:1"} | headers, **options)
    try:
        authorize_check(request, config)
    except GatewayError as error:
        return error.status
    return 200


@pytest.mark.parametrize(
    ("authorization", "expected_status"),
    [("Bearer abc", 200), ("bearer  abc", 200)]
    + [(value, 401) for value in ("", "Bearer", "abc", "Basic abc", "Bearer ab", "Bearer abcé")],
)
@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_token_is_required_on_every_address(authorization, expected_status, host):
    assert get_status({"Authorization": authorization}, "abc", host) == expected_status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "gateway.invalid"])
def test_route_is_closed_off_loopback_without_a_token(host):
    assert get_status({}, host=host) == 403


@pytest.mark.parametrize("host_header", ["localhost", "LOCALHOST:1", "127.0.0.2:1", "[::1]:1"])
def test_local_program_needs_no_token(host_header):
    assert get_status({"Host": host_header, "Content-Type": "application/json"}) == 200


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": host} for host in ("page.invalid", "127.0.0.1.page.invalid", "", "[", "a:b")),
        *({"Origin": origin} for origin in ("null", "http://localhost:3000")),
        {"Content-Type": "Text/Plain; x=application/json"},
        *({name: "x"} for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via")),
    ],
)
def test_web_page_and_reverse_proxy_need_a_token(headers):
    assert get_status(headers) == 403
    assert get_status(headers | {"Authorization": "Bearer abc"}, "abc") == 200


def test_http_1_0_request_counts_as_proxied():
    assert get_status({}, version=HttpVersion10) == 403


@pytest.mark.parametrize("content", [b"a+b/c=", b"a+b/c=\n", b"\xef\xbb\xbf a+b/c= \r\n\r\n"])
def test_token_file_may_have_a_bom_and_whitespace(tmp_path, content):
    (path := tmp_path / "token").write_bytes(content)
    assert read_token_file("--option", path) == "a+b/c="


@pytest.mark.parametrize(
    "content", [b"", b"\n", b"Bearer canary", b"canary\ncanary", "canary".encode("utf-16")]
)
def test_invalid_token_file_is_refused_without_its_content(tmp_path, content):
    (path := tmp_path / "token").write_bytes(content)
    with pytest.raises(InputError, match="cannot use --option") as raised:
        read_token_file("--option", path)
    assert "canary" not in str(raised.value)


def test_default_content_type_of_curl_and_urllib_is_accepted():
    assert get_status({"Content-Type": "application/x-www-form-urlencoded"}) == 200
