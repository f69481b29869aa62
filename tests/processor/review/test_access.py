from contextlib import asynccontextmanager

import pytest
from aiohttp import CookieJar
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Server
from click.testing import CliRunner

from scoregate_processor.audit.schema_version import open_database
from scoregate_processor.cli import main
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.local.ports import iterate_free_ports
from scoregate_processor.review.access import AccessPolicy
from scoregate_processor.review.app import ReviewApp
from tests.support.audit import build_decision, run_audit, store_label, store_records
from tests.support.events import build_event

SOURCE = {"topic": "t", "partition": 0, "offset": 0}


@asynccontextmanager
async def open_client(url, *access):
    """`e` has a label and an exchange. The event of `in-kafka` is on a broker that is down."""
    store_records(url, decisions=[build_decision("e"), build_decision("in-kafka", source=SOURCE)])
    store_label(url, "e", "good", build_event("e", "canary"))
    cluster = Cluster(f"127.0.0.1:{next(iterate_free_ports())}")
    with open_database(url) as database:
        app = ReviewApp(database, cluster, AccessPolicy(*access)).create_application()
        async with Client(Server(app), cookie_jar=CookieJar(unsafe=True)) as client:
            client.origin = {"Origin": str(client.make_url("")).rstrip("/")}
            yield client


@pytest.mark.parametrize(
    ("host", "without_token", "with_token"),
    [
        ("localhost:9", 200, 200),
        ("[::1]:9", 200, 200),
        ("192.0.2.1", 403, 200),
        ("Review.Example:443", 403, 200),
        ("other.example", 403, 403),
        ("localhost.other.example", 403, 403),
        ("other.example@localhost", 403, 403),
        ("localhost:1@localhost", 403, 403),
        ("localhost:x", 403, 403),
    ],
)
async def test_the_host_must_be_a_name_of_the_server(sqlite, host, without_token, with_token):
    headers = {"Host": host, "Authorization": "Bearer t"}
    for access, status in (((), without_token), (("t", {"review.example"}), with_token)):
        async with open_client(sqlite, *access) as client:
            response = await client.get("/decision?id=e", headers=headers)
            assert (response.status, "canary" in await response.text()) == (status, status == 200)


async def test_only_the_pages_own_origin_may_label(sqlite):
    async with open_client(sqlite) as client:
        for origin in ("http://other.example", "http://127.0.0.1:1", "null", None):
            headers = {"Origin": origin} if origin else {}
            response = await client.post("/decision?id=e", data={"label": "bad"}, headers=headers)
            assert response.status == 403
        assert (await client.get("/", headers={"Origin": "http://other.example"})).status == 403
        assert '"label":"good"' in run_audit(sqlite, "export", "--labelled").stdout
        await client.post("/decision?id=e", data={"label": "bad"}, headers=client.origin)
    assert '"label":"bad"' in run_audit(sqlite, "export", "--labelled").stdout


async def test_every_route_needs_the_token_and_the_cookie_does_not_hold_it(sqlite):
    async with open_client(sqlite, "right-token") as client:
        for path in ("/", "/next", "/decision?id=e", "/absent"):
            assert (await client.get(path, headers={"Authorization": "Bearer x"})).status == 401
        for data in ({"label": "bad"}, {"token": "wrong"}, {"token": ""}):
            response = await client.post("/decision?id=e", data=data, headers=client.origin)
            assert response.status == 401
            assert ("label was not stored" in await response.text()) == ("label" in data)
        response = await client.post("/", data=b"token=\xff", headers=client.origin)
        assert response.status == 401
        data = {"token": " right-token\n"}
        response = await client.post("/decision?id=e", data=data, headers=client.origin)
        assert "canary" in await response.text()
        cookie = response.history[0].headers["Set-Cookie"]
        assert ("HttpOnly" in cookie, "right-token" in cookie) == (True, False)
    assert '"label":"good"' in run_audit(sqlite, "export", "--labelled").stdout


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/?since=yesterday", 400, "is not a time"),
        ("/?metadata=tenant", 400, "needs a key and a value"),
        ("/?before=1", 400, "before must be"),
        ("/next?queue=all", 400, "queue must be"),
        ("/next?queue=blocks&before=-999999999999999999_1", 200, "Nothing left"),
        ("/?model=%00%ff%27", 200, "No decision matches"),
        ("/decision?id=%00%3Cb%3E", 404, "\\x00&lt;b&gt;"),
        ("/decision?id=in-kafka", 200, "cannot reach Kafka"),
        ("/next?queue=sample", 503, "cannot reach Kafka"),
        ("/absent", 404, "No such page"),
    ],
)
async def test_a_request_that_cannot_be_served_names_the_cause(db, path, status, message):
    async with open_client(db) as client:
        response = await client.get(path)
        assert (response.status, message in await response.text()) == (status, True)


@pytest.mark.parametrize("option", [["--host", "192.0.2.1"], ["--allowed-host", "review.example"]])
def test_it_does_not_start_off_loopback_without_a_token(sqlite, option):
    result = CliRunner().invoke(main, ["review", "--db", sqlite, *option])
    assert (result.exit_code, "needs --token-file" in result.stderr) == (2, True)
