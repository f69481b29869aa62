"""Finds the policy files behind `--policy`, and says which policy each event selects."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from scoregate_scorer.lint.load import PolicyError, read_policy_file

PACK_POLICY_FILE = "policy-config.yaml"
_POLICY_SUFFIXES = (".yaml", ".yml")
_IGNORED_FILES = ("kustomization.yaml", "kustomization.yml")
_MAX_LISTED_NAMES = 10


class PolicyFile(NamedTuple):
    """Read once, so that all processes use the same policy even if the file changes."""

    content: bytes
    path: str

    @classmethod
    def from_path(cls, path: str) -> Self:
        return cls(read_policy_file(path), path)


@dataclass(frozen=True)
class PolicySource:
    """A policy file or a directory of them, with the options that route events to its policies."""

    path: Path
    is_directory: bool
    default_name: str | None = None  # the policy of the events that name none
    tenant: str | None = None  # if set, only the events of this policy are scored
    # A candidate file stands for one tenant, so it skips the others' events instead of blocking.
    is_candidate: bool = False

    @classmethod
    def from_path(
        cls,
        path: Path,
        default_name: str | None = None,
        tenant: str | None = None,
        *,
        is_candidate: bool = False,
    ) -> Self:
        return cls(path, path.is_dir(), default_name, tenant, is_candidate)

    @property
    def skips_other_events(self) -> bool:
        """Whether an event without a route is skipped. Otherwise its policy is unknown."""
        return self.tenant is not None or (self.is_candidate and not self.is_directory)

    @property
    def required_name(self) -> str | None:
        """The `pack.name` that an option refers to, and that one of the files must have."""
        if not self.skips_other_events:
            return self.default_name
        return self.tenant if self.is_directory else None

    @property
    def required_option(self) -> str:
        return "--default-policy" if self.tenant is None else "--tenant"

    def list_paths(self) -> list[str]:
        """Raises `PolicyError` for a directory that is unreadable or holds no policy file."""
        if not self.is_directory:
            return [str(self.path)]
        try:
            with os.scandir(self.path) as entries:
                paths = sorted(filter(None, map(_find_policy_path, entries)))
        except OSError as error:
            raise PolicyError(f"cannot list the directory {self.path}: {error.strerror}") from None
        if not paths:
            raise PolicyError(f"{self.path} holds no *.yaml, *.yml or */{PACK_POLICY_FILE}")
        return paths

    def read_files(self) -> list[PolicyFile]:
        return list(map(PolicyFile.from_path, self.list_paths()))

    def validate_names(self, names: Collection[str]) -> None:
        """Raise `PolicyError` if `required_name` is not among `names`."""
        if self.required_name is not None and self.required_name not in names:
            raise PolicyError(
                f"{self.required_option} is {self.required_name!r}, but no valid policy in "
                f"{self.path} has that pack.name; found {format_names(sorted(names))}"
            )

    def build_routes[T](self, policies_by_name: Mapping[str, T]) -> dict[str | None, T]:
        """Map each `Event.policy` that is served, None included, to its policy."""
        routes: dict[str | None, T] = dict(policies_by_name.items())
        default_name = self.default_name
        if self.tenant is not None:
            name = self.tenant if self.is_directory else next(iter(policies_by_name))
            routes = {self.tenant: policies_by_name[name]}
        elif default_name is None and not self.is_directory:
            [default_name] = policies_by_name
        if default_name in routes:
            routes[None] = routes[default_name]
        return routes


def list_name_conflicts(names_by_path: Mapping[str, str]) -> list[str]:
    paths_by_name = defaultdict[str, list[str]](list)
    for path, name in names_by_path.items():
        paths_by_name[name].append(path)
    return [
        f"several files have the pack.name {name!r}: {', '.join(sorted(paths))}"
        for name, paths in paths_by_name.items()
        if len(paths) > 1
    ]


def format_names(names: Sequence[str]) -> str:
    listed_names = ", ".join(map(repr, names[:_MAX_LISTED_NAMES])) or "none"
    return listed_names + (", …" if len(names) > _MAX_LISTED_NAMES else "")


def _find_policy_path(entry: os.DirEntry[str]) -> str | None:
    """Hidden entries include editors' lock files, and the `..data` of a Kubernetes ConfigMap."""
    if entry.name.startswith(".") or entry.name in _IGNORED_FILES:
        return None
    if entry.name.endswith(_POLICY_SUFFIXES):
        # A dangling link is a policy that cannot be read, and opening a FIFO would block.
        is_file = entry.is_symlink() or entry.is_file()
        return entry.path if is_file else None
    pack_path = f"{entry.path}/{PACK_POLICY_FILE}"
    try:
        os.lstat(pack_path)
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError:  # reading reports it, so a wrong mode is not mistaken for a removal
        return None if entry.name == "lost+found" else pack_path
    return pack_path
