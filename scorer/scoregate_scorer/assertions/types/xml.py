"""XML"""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from pydantic import Field

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.fields import NameList, Phrase
from scoregate_scorer.assertions.support.limits import MAX_CHARS, WorkBudget, require_max_length
from scoregate_scorer.errors import CheckError

if TYPE_CHECKING:
    from lxml.etree import _Element

_PARSER_STARTUP_UNITS = 500
# No part of a tag runs past the next `<`, which keeps the scan linear.
_TAG = r"""(?sx) < (?: !--.*?(?:-->|\Z) | !\[CDATA\[.*?(?:\]\]>|\Z)
    | (/?) ([^\W\d][\w:.-]*+) (?: \s (?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+ )? /?> )"""


def _parse_xml(text: str) -> _Element | None:
    from lxml import etree

    # The text is decoded already, whatever encoding it declares. Entities stay as they are written.
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, no_network=True)
    try:
        return etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise CheckError("the XML is nested more than 256 deep") from None
        return None


def _get_tag_names(element: _Element) -> tuple[str, str]:
    local_name = element.tag.rpartition("}")[2]
    return local_name, f"{element.prefix}:{local_name}"


def _find_element_candidates(text: str) -> list[tuple[int, int, str]]:
    """Return the start, end and name of each pair of matching tags, outermost first."""
    candidates, open_offsets = [], defaultdict[str, list[int]](list)
    for tag in re.finditer(_TAG, text):
        is_end_tag, name = tag.groups()
        if is_end_tag:
            candidates += (
                [(open_offsets[name].pop(), tag.end(), name)] if open_offsets[name] else []
            )
        elif name and tag[0].endswith("/>"):
            candidates.append((*tag.span(), name))
        elif name:
            open_offsets[name].append(tag.start())
    return sorted(candidates)


class XmlCheck(Check):
    """The base of checks that parse XML."""

    root_tag: Phrase | None = Field(
        None, description="The root element, with or without its prefix."
    )
    required_tags: NameList = Field([], description="Elements that must be present, at any depth.")

    def score_root(self, root: _Element) -> Score:
        if self.root_tag and self.root_tag not in _get_tag_names(root):
            return 0.0, {"problem": "root_tag"}
        elements = root.iter("*") if self.required_tags else ()
        present_tags = {name for element in elements for name in _get_tag_names(element)}
        if missing := [tag for tag in self.required_tags if tag not in present_tags]:
            return 0.0, {"problem": "required_tags", "missing": missing}
        return 1.0, {}


class IsXml(XmlCheck):
    """Passes if the whole answer is one well-formed XML document. No DTD or entity is fetched."""

    type_names = ("is-xml",)
    example = Example({"root_tag": "parcel"}, '<parcel id="7"/>', "<parcel><id>7</parcel>")

    def score_answer(self, answer: Answer) -> Score:
        text = answer.raw.removeprefix("\ufeff").strip()
        root = _parse_xml(require_max_length(text)) if text.startswith("<") else None
        return (0.0, {"problem": "syntax"}) if root is None else self.score_root(root)


class ContainsXml(XmlCheck):
    """Passes if the answer contains a well-formed XML element that satisfies the options."""

    type_names = ("contains-xml",)
    example = Example({"required_tags": ["id"]}, "Send <to><id>7</id></to>.", "Send <id> now.")

    def score_answer(self, answer: Answer) -> Score:
        budget, parsed_end = WorkBudget(10 * MAX_CHARS, "XML"), 0
        details = {"problem": "not_found"}
        for start, end, name in _find_element_candidates(require_max_length(answer.raw)):
            if start < parsed_end or self.root_tag not in (None, name, name.rpartition(":")[2]):
                continue
            budget.spend_units(end - start + _PARSER_STARTUP_UNITS)
            if (root := _parse_xml(answer.raw[start:end])) is not None:
                score, details = self.score_root(root)
                if score:
                    return score, {"spans": [[start, end]]}
                parsed_end = end
        return 0.0, details


CHECKS = (IsXml, ContainsXml)
