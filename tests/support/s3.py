"""A real S3 server (SeaweedFS) for tests. Import the fixtures that a test module needs."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest
from pyarrow.fs import FileSelector, S3FileSystem

from scoregate_processor.local.ports import iterate_free_ports
from tests.support.stack import send_get_request, wait_until

ACCESS_KEY, SECRET_KEY = "test-access-key", "canary-s3-secret"
_BUCKET = "scoregate"


class LocalS3:
    """A server of our own on loopback, which a test may stop and start."""

    def __init__(self):
        self._program = shutil.which("weed")
        if self._program is None:
            pytest.skip("SeaweedFS (weed) is not installed")
        self._ports = dict(
            zip(("master", "volume", "filer", "s3"), _pair_free_ports(), strict=False)
        )
        self.endpoint = f"http://127.0.0.1:{self._ports['s3'][0]}"
        # With all of these set, no client asks a cloud's metadata service for them.
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="scoregate-s3-"))
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (self.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        command = [self._program, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=."]
        command += ["-s3", "-s3.config=s3.json", "-volume.max=64", "-master.volumeSizeLimitMB=256"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
        for name, (http_port, grpc_port) in self._ports.items():
            command += [f"-{name}.port={http_port}", f"-{name}.port.grpc={grpc_port}"]
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        wait_until(self._is_writable, description="the S3 server")

    def stop(self):
        """Stop as in a crash."""
        self.process.kill()
        self.process.wait()

    def create_url(self):
        return f"s3://{_BUCKET}/{uuid.uuid4().hex[:12]}"

    def read_objects(self, url):
        """Map the key of each object under `url` to its bytes."""
        client = self._create_client()
        entries = client.get_file_info(FileSelector(url.removeprefix("s3://"), recursive=True))
        return {e.path: client.open_input_file(e.path).read() for e in entries if e.is_file}

    def _create_client(self):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        return S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def _is_writable(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()[-2000:]
        if send_get_request(self.endpoint)[0]:
            with suppress(OSError):
                client = self._create_client()
                client.create_dir(_BUCKET)
                with client.open_output_stream(f"{_BUCKET}/probe") as stream:
                    stream.write(bytes(4096))
                return True
        return False


def _pair_free_ports():
    ports = iterate_free_ports()
    while True:
        yield tuple(islice(ports, 2))


@pytest.fixture(scope="session")
def s3_server():
    with LocalS3() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The shared server, with its settings in the environment of this process and its children."""
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    return s3_server
