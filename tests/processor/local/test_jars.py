import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from scoregate_processor.local.jars import MIRROR_VARIABLE, fetch_jars
from scoregate_processor.local.ports import HOST, iterate_free_ports
from scoregate_schemas.errors import ScoregateError

CONTENT = b"a jar" * 100_000
PINS = {"org/a.jar": hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture
def mirror_jar(tmp_path, monkeypatch):
    jar = tmp_path / "mirror/org/a.jar"
    jar.parent.mkdir(parents=True)
    jar.write_bytes(CONTENT)
    monkeypatch.setenv(MIRROR_VARIABLE, (tmp_path / "mirror").as_uri() + "/")
    return jar


@pytest.fixture
def cache_directory(tmp_path):
    return tmp_path / "cache"


def test_jar_is_downloaded_once_with_no_output_when_not_a_terminal(
    mirror_jar, cache_directory, capfd
):
    fetch_jars(PINS, cache_directory)
    mirror_jar.unlink()
    assert [jar.read_bytes() for jar in fetch_jars(PINS, cache_directory)] == [CONTENT]
    assert capfd.readouterr() == ("", "")


def test_corrupted_jar_is_replaced(mirror_jar, cache_directory):
    [jar] = fetch_jars(PINS, cache_directory)
    jar.write_bytes(CONTENT[:10])
    fetch_jars(PINS, cache_directory)
    assert jar.read_bytes() == CONTENT


def test_jar_with_a_different_hash_is_rejected_and_not_cached(mirror_jar, cache_directory):
    mirror_jar.write_bytes(b"something else")
    with pytest.raises(ScoregateError, match=r"a\.jar does not match its pinned SHA-256"):
        fetch_jars(PINS, cache_directory)
    assert not list(cache_directory.glob("*"))


def test_concurrent_downloads_each_get_the_whole_jar(mirror_jar, cache_directory):
    with ThreadPoolExecutor(8) as pool:
        assert set(
            pool.map(lambda _: fetch_jars(PINS, cache_directory)[0].read_bytes(), range(8))
        ) == {CONTENT}
    assert list(cache_directory.iterdir()) == [cache_directory / "a.jar"]


def test_download_error_names_the_repository(cache_directory, monkeypatch):
    address = f"http://{HOST}:{next(iterate_free_ports())}"
    monkeypatch.setenv(MIRROR_VARIABLE, address)
    with pytest.raises(
        ScoregateError, match=f"cannot download {address}/org/a.jar.*{MIRROR_VARIABLE}"
    ):
        fetch_jars(PINS, cache_directory)
