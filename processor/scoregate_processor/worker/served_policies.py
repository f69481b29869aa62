"""Chooses the file that serves each `pack.name`. No I/O."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

from scoregate_scorer import Scorer, compile_policy
from scoregate_scorer.policy_source import (
    PACK_POLICY_FILE,
    PolicyFile,
    PolicySource,
    list_name_conflicts,
)

type ServedPolicies = Mapping[str, LoadedPolicy]  # by `pack.name`

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LoadedPolicy:
    """A compiled policy, with the bytes from which a child process can compile it again."""

    file: PolicyFile
    scorer: Scorer

    @classmethod
    def compile(cls, file: PolicyFile) -> Self:
        """Raises `InputError`."""
        return cls(file, compile_policy(*file, warn=log.warning))

    @property
    def name(self) -> str:
        return self.scorer.policy.pack.name


def select_served_policies(
    source: PolicySource, valid_policies: Sequence[LoadedPolicy], previous: ServedPolicies
) -> tuple[ServedPolicies, list[str]]:
    """Return the policies to serve, and the errors. `valid_policies` has one for each file."""
    claims = defaultdict[str, list[LoadedPolicy]](list)
    for policy in valid_policies:
        claims[policy.name].append(policy)
    errors = list_name_conflicts({policy.file.path: policy.name for policy in valid_policies})
    served, rejected_paths = {}, set[str]()
    for name, policies in claims.items():
        if owner := _select_owner(policies, previous.get(name)):
            served[name] = owner
        rejected_paths.update(policy.file.path for policy in policies if policy is not owner)
    for name, policy in previous.items():
        if name in served:
            continue
        if policy.file.path in rejected_paths or name in claims:
            served[name] = policy
        elif name == source.required_name:
            errors.append(f"{source.path} lacks the pack.name {name!r} of {source.required_option}")
            served = {**served, name: policy} if source.is_directory else {name: policy}
    return served, errors


def _select_owner(
    policies: list[LoadedPolicy], previous: LoadedPolicy | None
) -> LoadedPolicy | None:
    """Prefer the file that already serves the name, and then the only file named after it."""
    if len(policies) == 1:
        return policies[0]
    if owners := [p for p in policies if previous and p.file.path == previous.file.path]:
        return owners[0]
    owners = [policy for policy in policies if _get_file_stem(policy) == policy.name]
    return owners[0] if len(owners) == 1 else None


def _get_file_stem(policy: LoadedPolicy) -> str:
    path = PurePath(policy.file.path)
    return path.parent.name if path.name == PACK_POLICY_FILE else path.stem
