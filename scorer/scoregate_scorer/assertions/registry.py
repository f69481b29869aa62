"""The catalogue of assertion types. A family's docstring is its heading in the reference."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from types import ModuleType

from scoregate_scorer.assertions.base import BaseCheck

# The modules of `assertions.types`. Importing all of them would slow the start of every command.
FAMILY_NAMES = (
    *("phrases", "text", "sensitive_data", "ending", "json", "xml", "html", "sql", "tools"),
    *("reference", "similar", "retrieval", "sources", "graded", "agent", "traces"),
    *("inference_metrics", "webhook", "python", "combining"),
)


def import_families() -> Iterator[ModuleType]:
    return (import_module(f"{__package__}.types.{name}") for name in FAMILY_NAMES)


class _CheckClasses(Mapping[str, type[BaseCheck]]):
    """A lookup imports the families in order, as far as the one that has the type."""

    def __init__(self) -> None:
        self._imported: dict[str, type[BaseCheck]] = {}

    def __getitem__(self, type_name: str) -> type[BaseCheck]:
        if type_name not in self._imported and type_name not in iter(self):
            raise KeyError(type_name)
        return self._imported[type_name]

    def __iter__(self) -> Iterator[str]:
        for family in import_families():
            checks = {name: check for check in family.CHECKS for name in check.type_names}
            self._imported.update(checks)
            yield from checks

    def __len__(self) -> int:
        return sum(1 for _ in self)


CHECK_CLASSES = _CheckClasses()
