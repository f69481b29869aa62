"""Loads a policy file or a directory of them, and reloads each file when it changes."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from scoregate_processor.worker.metrics import POLICY_RELOAD_FAILING
from scoregate_processor.worker.served_policies import (
    LoadedPolicy,
    ServedPolicies,
    select_served_policies,
)
from scoregate_schemas.errors import InputError
from scoregate_scorer import PolicyError
from scoregate_scorer.lint.load import read_policy_file
from scoregate_scorer.policy_source import PolicyFile, PolicySource

type _ReadResult = bytes | str  # a file's content, or the message of the error from reading it

_POLL_INTERVAL_SECONDS = 0.5
# Part of a file that is being written can be a valid but weaker policy.
_REQUIRED_UNCHANGED_POLLS = 2
# Each poll reads this many files whose `stat` is unchanged, in turn, as NFS caches attributes.
_REREAD_FILES_PER_POLL = 8
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _WatchedFile:
    path: str
    content: _ReadResult | None = None  # None while the directory does not list the file
    attempted_content: _ReadResult | None = None
    signature: tuple[int, ...] | None = None
    unchanged_polls: int = 0
    policy: LoadedPolicy | None = None  # the last valid one
    error: str | None = None

    @property
    def is_stable(self) -> bool:
        return self.unchanged_polls >= _REQUIRED_UNCHANGED_POLLS

    def set_content(self, content: _ReadResult | None) -> None:
        self.unchanged_polls = self.unchanged_polls + 1 if content == self.content else 0
        self.content = content

    def compile_content(self) -> None:
        content = self.attempted_content = self.content
        if not isinstance(content, bytes):
            self.error = content
            return
        try:
            self.policy, self.error = LoadedPolicy.compile(PolicyFile(content, self.path)), None
        except InputError as error:
            self.error = str(error)
        except Exception as error:  # one tenant's file must not stop the worker
            self.error = f"{self.path} could not be compiled: {error!r}"


class PolicyWatcher:
    """Content decides what has changed, so a replaced symlink is a change like any other."""

    def __init__(
        self, source: PolicySource, poll_interval_seconds: float = _POLL_INTERVAL_SECONDS
    ) -> None:
        self.source = source
        self.policies: ServedPolicies = {}
        self._poll_interval_seconds = poll_interval_seconds
        self._files: dict[str, _WatchedFile] = {}
        self._reread_queue: deque[_WatchedFile] = deque()
        self._listing_error: str | None = None
        self._logged_errors: set[str] = set()
        self._executor = ThreadPoolExecutor(1)

    def load_stable_files(self) -> None:
        """Block until each file has been unchanged for two polls, and compile it.

        Raises `InputError` if no policy, or not the default one, is valid. Other errors are logged.
        """
        self._files = {p: _WatchedFile(p, _read_content(p)) for p in self.source.list_paths()}
        # A pipe can be read only once.
        unstable_files = [file for file in self._files.values() if os.path.isfile(file.path)]
        while unstable_files:
            # The modification time saves the wait for a file that was written long ago.
            age_seconds = min(_get_age_seconds(file.path) for file in unstable_files)
            time.sleep(max(0, _POLL_INTERVAL_SECONDS * _REQUIRED_UNCHANGED_POLLS - age_seconds))
            for file in unstable_files:
                file.set_content(_read_content(file.path))
            unstable_files = [file for file in unstable_files if not file.unchanged_polls]
        for file in self._files.values():
            file.compile_content()
        errors = self._update_policies()
        if not self.policies:
            raise PolicyError("\n".join(errors))
        self._report_errors(errors)
        self.source.validate_names(self.policies)
        if not self.source.skips_other_events and None not in self.source.build_routes(
            self.policies
        ):
            log.warning("without --default-policy, an event that names no policy is blocked")

    def restore_files(self, files_by_name: Mapping[str, PolicyFile]) -> None:
        """Start with another watcher's policies, whatever the files now hold."""
        self.policies = {name: LoadedPolicy.compile(file) for name, file in files_by_name.items()}
        for policy in self.policies.values():
            content, path = policy.file
            self._files[path] = _WatchedFile(path, content, content, policy=policy)

    def request_reload(self) -> None:
        """Compile each file again, once it is stable, even if its content is the same."""
        self._logged_errors.clear()
        for file in self._files.values():
            file.attempted_content = file.signature = None

    async def watch_changes(self) -> AsyncIterator[ServedPolicies]:
        """Yield all served policies after each change. An error is logged once."""
        while True:
            await asyncio.sleep(self._poll_interval_seconds)
            if await self.apply_changes():
                yield self.policies

    async def apply_changes(self) -> bool:
        """Poll once, and return whether `policies` changed."""
        previous_policies, previous_state = self.policies, (self._listing_error, len(self._files))
        due_files = self._poll_files()
        for file in due_files:
            # Compiling can be slow. The default executor is unsuitable: its queue can be full of
            # the slow checks that this policy removes.
            await asyncio.get_running_loop().run_in_executor(self._executor, file.compile_content)
        if not due_files and previous_state == (self._listing_error, len(self._files)):
            return False
        self._report_errors(self._update_policies())
        return self.policies != previous_policies

    def _poll_files(self) -> list[_WatchedFile]:
        """Forget the files that were removed, and return those that are due to be compiled."""
        try:
            paths, self._listing_error = self.source.list_paths(), None
        except InputError as error:  # an unmounted volume must not remove every policy
            self._listing_error = str(error)
            return []
        self._schedule_rereads()
        files = self._files
        for path in paths:
            file = files.get(path) or files.setdefault(path, _WatchedFile(path))
            signature = _get_signature(path)
            if signature != file.signature or signature is None or not file.is_stable:
                file.signature = signature
                file.set_content(_read_content(path))
        if len(files) > len(paths):
            self._forget_removed_files([files[path] for path in files.keys() - paths])
        return [
            file
            for file in files.values()
            if file.content != file.attempted_content and file.content is not None
            if file.is_stable
        ]

    def _schedule_rereads(self) -> None:
        if not self._reread_queue:
            self._reread_queue.extend(self._files.values())
        for _ in range(min(_REREAD_FILES_PER_POLL, len(self._reread_queue))):
            self._reread_queue.popleft().signature = None

    def _forget_removed_files(self, absent_files: list[_WatchedFile]) -> None:
        """A removal waits for new files to become stable, so that a rename leaves no gap."""
        for file in absent_files:
            file.signature = None
            file.set_content(None)
        if all(f.is_stable or f.attempted_content is not None for f in self._files.values()):
            for file in absent_files:
                if file.is_stable:
                    del self._files[file.path]

    def _update_policies(self) -> list[str]:
        """Return the current errors."""
        files = self._files.values()
        valid_policies = [file.policy for file in files if file.policy]
        self.policies, errors = select_served_policies(self.source, valid_policies, self.policies)
        return [*filter(None, [self._listing_error, *(file.error for file in files)]), *errors]

    def _report_errors(self, errors: list[str]) -> None:
        POLICY_RELOAD_FAILING.set(bool(errors))
        for error in errors:
            if error not in self._logged_errors:
                log.error(
                    "the policy file is invalid; the previous policy stays active"
                    if not self.source.is_directory
                    else "a policy cannot be loaded; its last valid version, if any, stays active",
                    extra={"cause": error},
                )
        self._logged_errors = set(errors)


def _read_content(path: str) -> _ReadResult:
    try:
        return read_policy_file(path)
    except InputError as error:
        return str(error)


def _get_signature(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _get_age_seconds(path: str) -> float:
    with suppress(OSError):
        return max(0, time.time() - os.stat(path).st_mtime)
    return 0
