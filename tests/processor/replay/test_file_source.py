"""`--file` with gzip and with directories."""

import asyncio
import gzip
import json
import resource
import subprocess
from dataclasses import replace

import pytest

from scoregate_processor.replay.event_source import EventSelection
from scoregate_processor.replay.file_source import open_file_source
from tests.support.events import build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json
from tests.support.stack import SCOREGATE

LINES = [build_event(f"e{index}", f"Short {index}.") + b"\n" for index in range(6)]
COMPRESSED = gzip.compress(b"".join(LINES))


@pytest.fixture
def directory(tmp_path):
    (path := tmp_path / "logs").mkdir()
    return path


@pytest.fixture
def replay_command(tmp_path, directory):
    policy = write_policy(tmp_path / "policy.yaml", min_output_chars=20)
    return FileCommand("replay", policy, directory, options=("--no-baseline",))


def write_files(directory, data_by_name):
    for name, data in data_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


def read_batches(*paths):
    """Return the batches, the reported progress, and its expected total."""

    async def read_source():
        amounts = []
        with open_file_source([*map(str, paths)]) as source:
            batches = [
                b async for b in source.read_events(EventSelection(None), {}, amounts.append)
            ]
            return batches, sum(amounts), source.get_progress_total({})

    return asyncio.run(read_source())


@pytest.mark.parametrize("member_bytes", [10_000, 100])
def test_gzip_gives_the_same_batch_as_plain_text(directory, member_bytes):
    data = b"".join(LINES)
    members = [gzip.compress(data[i : i + member_bytes]) for i in range(0, len(data), member_bytes)]
    write_files(directory, {"plain": data, "compressed": b"".join(members)})
    batches, progress, total = read_batches(directory / "compressed")
    assert batches == read_batches(directory / "plain")[0]
    assert [len(batch) for batch in batches] == [6]
    assert progress == total == sum(map(len, members))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (COMPRESSED[:2], "the gzip data is truncated"),
        (COMPRESSED[:-1], "the gzip data is truncated"),
        (COMPRESSED + COMPRESSED[:40], "the gzip data is truncated"),
        (COMPRESSED[:-8] + bytes(8), "the gzip data is corrupt"),
        (COMPRESSED[:10] + b"\xff" * 50, "the gzip data is corrupt"),
        (COMPRESSED + LINES[0], "the gzip data is corrupt"),
        (gzip.compress(b"[{}]"), "the file is a JSON array"),
    ],
    ids=["magic", "trailer", "member", "checksum", "deflate", "appended", "array"],
)
def test_damaged_gzip_is_rejected_with_its_name(replay_command, directory, data, message):
    write_files(directory, {"a.jsonl.gz": data})
    result = invoke_cli(*replay_command)
    assert (result.exit_code, f"a.jsonl.gz: {message}" in result.stderr) == (2, True)


def test_gzip_is_read_from_a_pipe(replay_command):
    command = [*SCOREGATE, *replace(replay_command, events="-"), "--json"]
    process = subprocess.run(command, input=COMPRESSED, capture_output=True)
    assert json.loads(process.stdout)["stopped"] == 6


def test_directory_is_read_recursively_in_order(replay_command, directory, tmp_path):
    files = {
        "z.JSON": LINES[4],
        "day=2/b.ndjson": b"\n" + LINES[3].strip(),
        "day=1/a.jsonl.2.gz": gzip.compress(LINES[0] + LINES[1]),
        "day=1/empty.jsonl": b"",
        "day=1/c.jsonl-20270108": LINES[2],
        "day=1/._a.jsonl": b"resource fork",
        ".staging/a.jsonl": LINES[5],
        "README.md": b"text",
    }
    write_files(directory, files)
    changes, report = tmp_path / "changes.jsonl", directory / "report.html"
    output = invoke_json(
        *replay_command, "--changes", changes, "--report", report, "--include-text"
    )
    assert (output["events"], output["invalid"]) == (5, 0)
    assert output["notes"][0].startswith(f"Not read: 1 file in {directory} ('README.md').")
    assert [json.loads(line)["source"] for line in changes.read_text().splitlines()] == [
        f"line 1 of {directory}/day=1/a.jsonl.2.gz",
        f"line 2 of {directory}/day=1/a.jsonl.2.gz",
        f"line 1 of {directory}/day=1/c.jsonl-20270108",
        f"line 2 of {directory}/day=2/b.ndjson",
        f"line 1 of {directory}/z.JSON",
    ]
    page = report.read_text()
    assert f"Events from 5 files in {directory}." in page
    assert [f"Short {index}." in page for index in range(6)] == [True] * 5 + [False]


def test_more_files_than_descriptors_are_read_in_one_batch(directory):
    write_files(directory, {f"{index}.jsonl": LINES[0] for index in range(600)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, limits[1]))
    try:
        batches, progress, total = read_batches(directory)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert ([len(batch) for batch in batches], progress) == ([600], total)


def test_identity_changes_with_the_files_of_a_directory(directory):
    identities = []
    for files in ({"a.jsonl": LINES[0]}, {"r.html": b""}, {"a.jsonl": LINES[1]}, {"b.json": b"x"}):
        write_files(directory, files)
        with open_file_source([str(directory)]) as source:
            identities.append(source.identity)
    assert [identities.index(identity) for identity in identities] == [0, 0, 2, 3]


def test_directory_without_event_files_is_rejected(replay_command, directory):
    write_files(directory, {"events.txt": LINES[0]})
    result = invoke_cli(*replay_command)
    assert (result.exit_code, "has no file whose name ends in .jsonl" in result.stderr) == (2, True)


def test_broken_link_is_an_error(replay_command, directory):
    (directory / "a.jsonl").symlink_to("absent")
    result = invoke_cli(*replay_command)
    assert (result.exit_code, "a.jsonl: No such file" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("logs/a.jsonl", "would overwrite"),
        ("target.jsonl", "would overwrite"),
        ("logs/changes.jsonl", "would read"),
    ],
)
def test_output_may_not_be_an_event_file(replay_command, directory, tmp_path, name, message):
    write_files(tmp_path, {"logs/a.jsonl": LINES[0], "target.jsonl": LINES[1]})
    (directory / "link.jsonl").symlink_to(tmp_path / "target.jsonl")
    result = invoke_cli(*replay_command, "--changes", tmp_path / name)
    assert (result.exit_code, message in result.stderr) == (2, True)
