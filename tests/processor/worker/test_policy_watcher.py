import asyncio
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scoregate_processor.worker import policy_watcher
from scoregate_processor.worker.metrics import POLICY_RELOAD_FAILING
from scoregate_processor.worker.policy_watcher import PolicyWatcher
from scoregate_scorer import PolicyError
from scoregate_scorer.policy_source import PolicySource
from tests.support.events import write_policy


def create_watcher(path, default_name=None):
    watcher = PolicyWatcher(PolicySource.from_path(path, default_name), 0)
    watcher.load_stable_files()
    return watcher


@pytest.mark.parametrize("is_reload_requested", [False, True])
async def test_file_is_loaded_only_after_two_unchanged_polls(
    tmp_path, monkeypatch, is_reload_requested
):
    path = tmp_path / "policy.yaml"
    partial, complete = (
        write_policy(path, version=v, min_output_chars=1).read_bytes() for v in "12"
    )
    watcher = create_watcher(write_policy(path, min_output_chars=9))
    reads = iter([partial, partial, complete, complete, complete])
    monkeypatch.setattr(policy_watcher, "read_policy_file", lambda _: next(reads))
    if is_reload_requested:
        watcher.request_reload()
    assert (await anext(watcher.watch_changes()))["test"].file.content == complete


async def test_invalid_file_is_logged_once_and_the_next_valid_one_is_loaded(
    tmp_path, monkeypatch, caplog
):
    path = write_policy(tmp_path / "policy.yaml", min_output_chars=1)
    watcher = create_watcher(path)
    valid_content = write_policy(path, min_output_chars=2).read_bytes()
    reads = iter([b"policy: ["] * 9 + [valid_content] * 3)
    monkeypatch.setattr(policy_watcher, "read_policy_file", lambda _: next(reads))
    assert (await anext(watcher.watch_changes()))["test"].file.content == valid_content
    assert [record.levelname for record in caplog.records] == ["ERROR"]


def test_starting_worker_waits_for_a_file_that_is_being_written(tmp_path):
    path = write_policy(tmp_path / "policy.yaml", min_output_chars=1)
    path.touch()
    writer = threading.Timer(0.1, write_policy, [path], {"version": "2", "min_output_chars": 1})
    writer.start()
    assert create_watcher(path).policies["test"].scorer.policy.pack.version == "2"


async def test_policy_reloads_while_slow_checks_occupy_the_default_executor(tmp_path):
    path = write_policy(tmp_path / "policy.yaml", min_output_chars=1)
    watcher, loop = create_watcher(path), asyncio.get_running_loop()
    check_finished = threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    loop.run_in_executor(None, check_finished.wait)
    expected_content = write_policy(path, min_output_chars=2).read_bytes()
    try:
        async with asyncio.timeout(30):
            assert (await anext(watcher.watch_changes()))["test"].file.content == expected_content
    finally:
        check_finished.set()


def write_tenant(path, name, version="1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_policy(path, name, version, min_output_chars=1)


def get_versions(policies):
    return {name: policy.scorer.policy.pack.version for name, policy in policies.items()}


async def collect_changes(watcher):
    """Poll ten times, and return the served versions after each change."""
    changes = [await watcher.apply_changes() and get_versions(watcher.policies) for _ in range(10)]
    return list(filter(None, changes))


def is_reload_failing():
    return POLICY_RELOAD_FAILING.collect()[0].samples[0].value == 1


@pytest.fixture
def directory(tmp_path):
    write_tenant(tmp_path / "policies/a.yaml", "a")
    write_tenant(tmp_path / "policies/b/policy-config.yaml", "b")
    return tmp_path / "policies"


async def test_invalid_file_keeps_its_last_version_while_another_reloads(directory, caplog):
    watcher = create_watcher(directory, "a")
    (directory / "a.yaml").write_text("policy: [")
    write_tenant(directory / "b/policy-config.yaml", "b", "2")
    assert await collect_changes(watcher) == [{"a": "1", "b": "2"}]
    assert is_reload_failing()
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    write_tenant(directory / "a.yaml", "a", "3")
    assert await collect_changes(watcher) == [{"a": "3", "b": "2"}]
    assert not is_reload_failing()


async def test_files_are_added_and_removed_and_others_are_not_compiled_again(directory):
    watcher = create_watcher(directory)
    unchanged_policy = watcher.policies["a"]
    write_tenant(directory / "c.yml", "c")
    shutil.rmtree(directory / "b")
    assert await collect_changes(watcher) == [{"a": "1", "c": "1"}]
    assert watcher.policies["a"] is unchanged_policy


@pytest.mark.parametrize("polls_between", [0, 1])
async def test_renamed_file_is_served_without_a_gap(directory, polls_between, caplog):
    watcher = create_watcher(directory, "b")
    (directory / "a.yaml").unlink()
    for _ in range(polls_between):
        await watcher.apply_changes()
    write_tenant(directory / "renamed.yaml", "a")
    assert await collect_changes(watcher) == [{"a": "1", "b": "1"}]
    assert not caplog.records


async def test_changed_name_replaces_the_old_one_unless_another_file_has_it(directory):
    watcher = create_watcher(directory)
    write_tenant(directory / "a.yaml", "c")
    assert await collect_changes(watcher) == [{"b": "1", "c": "1"}]
    write_tenant(directory / "a.yaml", "b", "2")
    assert await collect_changes(watcher) == []
    assert is_reload_failing()
    shutil.rmtree(directory / "b")
    assert await collect_changes(watcher) == [{"b": "2"}]


def test_at_startup_a_shared_name_goes_to_the_file_named_after_it_or_to_none(directory):
    write_tenant(directory / "a copy.yaml", "a", "2")
    write_tenant(directory / "x.yaml", "c")
    write_tenant(directory / "y.yaml", "c", "2")
    (directory / "invalid.yaml").write_text("policy: [")
    os.utime(directory / "invalid.yaml", (0, 0))
    assert get_versions(create_watcher(directory).policies) == {"a": "1", "b": "1"}
    assert is_reload_failing()


async def test_default_policy_is_required_at_startup_and_outlives_its_file(directory):
    with pytest.raises(PolicyError, match=r"--default-policy is 'c'.* found 'a', 'b'"):
        create_watcher(directory, "c")
    watcher = create_watcher(directory, "a")
    (directory / "a.yaml").unlink()
    assert await collect_changes(watcher) == []
    assert is_reload_failing()


def test_policies_share_only_their_equal_assertions(directory):
    for name in "cd":
        assertions = [{"type": "regex", "value": value} for value in ("x", name)]
        write_policy(directory / f"{name}.yaml", name, assertions=assertions)
    policies = create_watcher(directory).policies
    c_steps, d_steps = (policies[name].scorer.plans[None].steps for name in "cd")
    assert [c is d for c, d in zip(c_steps, d_steps, strict=True)] == [True, False]


async def test_missing_directory_removes_no_policy(directory):
    watcher = create_watcher(directory)
    directory.rename(moved := directory.with_name("moved"))
    assert await collect_changes(watcher) == []
    assert is_reload_failing()
    moved.rename(directory)
    assert await collect_changes(watcher) == []
    assert not is_reload_failing()


async def test_config_map_is_served_once_and_reloads_when_its_data_link_is_replaced(tmp_path):
    for version in "12":
        write_tenant(tmp_path / f"..2027_{version}/a.yaml", "a", version)
    (tmp_path / "..data").symlink_to("..2027_1")
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    watcher = create_watcher(tmp_path, "a")
    (tmp_path / "..data_tmp").symlink_to("..2027_2")
    (tmp_path / "..data_tmp").replace(tmp_path / "..data")
    assert await collect_changes(watcher) == [{"a": "2"}]
    assert not is_reload_failing()


async def test_change_that_stat_does_not_show_is_found_by_rereading(directory, monkeypatch):
    monkeypatch.setattr(policy_watcher, "_get_signature", lambda _: (1,))
    watcher = create_watcher(directory)
    await collect_changes(watcher)
    write_tenant(directory / "a.yaml", "a", "2")
    assert await collect_changes(watcher) == [{"a": "2", "b": "1"}]


async def test_restored_watcher_keeps_a_policy_whose_file_is_now_invalid(directory):
    watcher = create_watcher(directory)
    (directory / "a.yaml").write_text("policy: [")
    restored = PolicyWatcher(watcher.source)
    restored.restore_files({name: policy.file for name, policy in watcher.policies.items()})
    assert await collect_changes(restored) == []
    assert get_versions(restored.policies) == {"a": "1", "b": "1"}
