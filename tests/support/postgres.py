"""A real PostgreSQL for tests. Import the fixtures that a test module needs."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from scoregate_processor.local.ports import iterate_free_ports

PASSWORD = "canary-pa55word"


def find_server_programs():
    """Return the directory that holds initdb and pg_ctl, or None."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = Path(on_path).resolve() if on_path else debian[-1] if debian else None
    return initdb and initdb.parent


class LocalPostgres:
    """A server of our own on loopback, which a test may stop and start."""

    def __init__(self):
        self._programs = find_server_programs()
        if self._programs is None:
            pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._port = next(iterate_free_ports())
        self.url = f"postgresql://audit:{PASSWORD}@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="scoregate-postgres-"))
        if self._user:
            shutil.chown(self.directory, self._user)
        (self.directory / "password").write_text(PASSWORD)
        (self.directory / "password").chmod(0o644)
        login = "--username=audit", "--pwfile=password", "--auth=scram-sha-256"
        self._run_program("initdb", "--encoding=UTF8", "--locale=C", "--no-sync", *login)
        self.start()
        return self

    def __exit__(self, *_):
        if (self.directory / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run_program("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        """Stop as in a crash, so that the next start runs recovery."""
        self._run_program("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run_program(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        result = subprocess.run(command, cwd=self.directory, user=self._user, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()


@contextmanager
def open_shared_postgres():
    if url := os.environ.get("SCOREGATE_TEST_POSTGRES"):
        yield url
    else:
        with LocalPostgres() as server:
            yield server.url


@contextmanager
def new_database(server, options=""):
    """Yield the URL of an empty database on `server`."""
    psycopg = pytest.importorskip("psycopg")
    name = f"test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres():
    """The URL of SCOREGATE_TEST_POSTGRES, or else of a server that starts for these tests."""
    with open_shared_postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """The URL of an empty audit database, of each kind in turn."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/audit.db"
    else:
        with new_database(request.getfixturevalue("postgres")) as url:
            yield url


@pytest.fixture
def sqlite(tmp_path):
    """The URL of an empty SQLite database, for tests that need only one kind."""
    return f"sqlite:///{tmp_path}/audit.db"
