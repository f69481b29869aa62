"""Selects the label column of a table."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from scoregate_processor.labels.rows import Row, find_named_columns, normalize_name, split_words
from scoregate_processor.labels.values import (
    BAD_WORDS,
    GOOD_WORDS,
    LabelValue,
    is_label,
    is_thumb,
    parse_label_value,
)
from scoregate_schemas.errors import InputError


class Columns(NamedTuple):
    id_index: int
    label_index: int
    id_name: str | None = None  # both names are None in a file with no header
    label_name: str | None = None
    is_yes_good: bool | None = True  # None if `label_name` does not tell

    def describe_label_column(self) -> str:
        return f"column {repr(self.label_name) if self.label_name else self.label_index + 1}"

    def describe_columns(self) -> str:
        if self.label_name is None:
            return f"the columns {self.id_index + 1} and {self.label_index + 1}"
        meaning = " (yes means bad)" if self.is_yes_good is False else ""
        return f"the columns {self.id_name!r} and {self.label_name!r}{meaning}"


class _Priority(IntEnum):
    HUMAN = 0  # such as `human_label`
    LABEL = 1  # `label` itself
    OTHER = 2
    WEAK = 3  # a name that may also mean something else, such as `score`
    MACHINE = 4  # a name under which exports give a program's own verdict


_WEAK_NAMES = "vote reaction sentiment score satisfied"
_THUMBS_NAMES = "thumb thumbs thumbsupdown thumbsupthumbsdown vote reaction feedback"
_NEUTRAL_NAMES = (
    "label quality rating grade judgement judgment verdict result goodbad "
    f"{_THUMBS_NAMES} {_WEAK_NAMES}"
)
_POSITIVE_NAMES = f"{GOOD_WORDS} acceptable accurate faithful grounded helpful useful valid"
_NEGATIVE_NAMES = f"{BAD_WORDS} flagged hallucinated hallucination inaccurate unhelpful invalid"
_IS_YES_GOOD_BY_NAME = {
    **dict.fromkeys(f"{_NEUTRAL_NAMES} {_POSITIVE_NAMES}".split(), True),
    **dict.fromkeys(_NEGATIVE_NAMES.split(), False),
}
_MACHINE_NAMES = {"verdict", "result", "allowed", "blocked", "flagged"}
_FILLER_WORDS = {
    *("is", "was", "has", "should", "be", "this", "the", "it", "or"),
    *("answer", "response", "customer", "type", "value"),
}
_ANNOTATOR_WORDS = {
    *("human", "manual", "reviewer", "annotator", "expert"),
    *("gold", "true", "ground", "truth", "expected", "corrected", "final"),
}
_HUMAN_WORDS = {*_ANNOTATOR_WORDS, "review", "reviewed", "user", "my"}
_IGNORED_WORDS = _FILLER_WORDS | _HUMAN_WORDS
_CHOICES_PATTERN = re.compile(r"\([^()/=]*/[^()=]*\)")
# These fields of a decision look like labels, but nobody would label in them.
_DECISION_FIELDS = {"outcome", "reasoncode", "observed", "degraded"}


def select_named_columns(
    header: Sequence[str], id_index: int, rows: Sequence[Row], label_column: str | None
) -> Columns:
    """Select the column named `label_column`, or else the one with the best name."""
    if label_column is None:
        indices = _list_label_candidates(header, id_index, rows)
    else:
        indices = find_named_columns(header, label_column)
    if not indices:
        names = _format_names([name for name in header if name])
        if label_column is not None:
            raise InputError(f"no column is named {label_column!r}; the columns are {names}")
        raise InputError(
            f"no label column among {names}; name it label, or give its name with --label-column"
        )
    if len(indices) > 1:
        raise InputError(
            f"the columns {_format_names([header[index] for index in indices])} could each hold "
            "the labels; select one with --label-column"
        )
    label_name = header[indices[0]]
    is_yes_good = _IS_YES_GOOD_BY_NAME.get(_get_stem(label_name))
    return Columns(id_index, indices[0], header[id_index], label_name, is_yes_good)


def find_unnamed_columns(rows: Sequence[Row]) -> Columns | None:
    """With no header, use the first two columns. The label is the second if both could be."""
    if not rows:
        return None
    first_row = rows[0]
    left, right = [index for index, cell in enumerate(first_row.cells) if cell][:2]
    for id_index, label_index in ((left, right), (right, left)):
        if is_label(first_row.cells[label_index]):
            _reject_possible_header(rows, label_index)
            return Columns(id_index, label_index)
    return None


def _reject_possible_header(rows: Sequence[Row], label_index: int) -> None:
    """A word such as `wrong` above `yes` and `no` is a column name, which reverses them."""
    first_value, *other_values = (parse_label_value(row.get_cell(label_index)) for row in rows)
    word_values = (LabelValue.GOOD, LabelValue.BAD)
    flag_values = set(other_values) - {*word_values, LabelValue.MISSING, None}
    if first_value in word_values and flag_values:
        raise InputError(
            f"line {rows[0].line_number}: {rows[0].cells[label_index]!r} could be a label or a "
            "column name; add a header row in which the id column is named event_id"
        )


def _list_label_candidates(header: Sequence[str], id_index: int, rows: Sequence[Row]) -> list[int]:
    priorities = _rank_named_columns(header, rows)
    best_priority = min(priorities.values(), default=None)
    candidates = [index for index, priority in priorities.items() if priority is best_priority]
    if len(candidates) > 1:  # such as a rating from 1 to 5 beside the thumbs
        candidates = [i for i in candidates if _has_mostly_labels(rows, i)] or candidates
    if best_priority in (_Priority.WEAK, _Priority.MACHINE):
        candidates += [  # the real labels may be under a name that we do not know
            index
            for index, name in enumerate(header)
            if index not in (id_index, *candidates)
            and normalize_name(name) not in _DECISION_FIELDS
            and _has_mostly_labels(rows, index)
            and not _is_comment_column(name, rows, index)
        ]
    elif candidates and not _is_annotation_name(header[candidates[0]]):
        candidates += [
            index
            for index, name in enumerate(header)
            if index not in (id_index, *candidates) and _is_thumbs_column(name, rows, index)
        ]
    return candidates


def _is_annotation_name(name: str) -> bool:
    """Whether `name`, such as `label` or `human_ok`, marks a judgement that overrides thumbs."""
    words = split_words(name)
    is_label_name = _get_stem(name) in ("label", "verdict")
    return is_label_name or (len(words) > 1 and not _ANNOTATOR_WORDS.isdisjoint(words))


def _is_thumbs_column(name: str, rows: Sequence[Row], index: int) -> bool:
    return (
        _has_mostly_labels(rows, index)
        and not _is_comment_column(name, rows, index)
        and (
            _get_stem(name) in _THUMBS_NAMES.split()
            or any(is_thumb(row.get_cell(index)) for row in rows)
        )
    )


def _rank_named_columns(header: Sequence[str], rows: Sequence[Row]) -> dict[int, _Priority]:
    """Leave out the columns of comments, unless only a program's verdict would remain."""
    priorities = {
        index: priority
        for index, name in enumerate(header)
        if (priority := _get_priority(name)) is not None
        and (priority is not _Priority.WEAK or _has_mostly_labels(rows, index))
    }
    others = {
        index: priority
        for index, priority in priorities.items()
        if not _is_comment_column(header[index], rows, index)
    }
    has_other_labels = any(
        priority is not _Priority.MACHINE and _has_mostly_labels(rows, index)
        for index, priority in others.items()
    )
    return others if has_other_labels else priorities


def _get_priority(name: str) -> _Priority | None:
    stem = _get_stem(name)
    if normalize_name(name) in ("human", "groundtruth"):
        return _Priority.HUMAN
    if stem not in _IS_YES_GOOD_BY_NAME:
        return None
    if stem in _WEAK_NAMES.split():
        return _Priority.WEAK
    if _HUMAN_WORDS.intersection(split_words(name)):
        return _Priority.HUMAN
    if stem == "label":
        return _Priority.LABEL
    return _Priority.MACHINE if stem in _MACHINE_NAMES else _Priority.OTHER


def _has_mostly_labels(rows: Sequence[Row], index: int) -> bool:
    values = [parse_label_value(row.get_cell(index)) for row in rows]
    return len(values) - values.count(LabelValue.MISSING) > 2 * values.count(None)


def _is_comment_column(name: str, rows: Sequence[Row], index: int) -> bool:
    """Some comments are also labels, such as "wrong", so one sentence among them is enough."""
    if _get_stem(name) != "feedback":
        return False
    cells = (row.get_cell(index) for row in rows)
    return not _has_mostly_labels(rows, index) or any(
        cell.count(" ") > 1 and parse_label_value(cell) is None for cell in cells
    )


def _get_stem(name: str) -> str:
    """`human_is_correct`, `isCorrect`, `ISCORRECT` and `Correct (Y/N)` all give `correct`."""
    words = split_words(_CHOICES_PATTERN.sub("", name))
    return "".join(word for word in words if word not in _IGNORED_WORDS).removeprefix("is")


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30])
