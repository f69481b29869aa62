"""HTML"""

import re
from collections import Counter
from dataclasses import dataclass, field

from pydantic import Field

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.fields import NameList
from scoregate_scorer.assertions.support.limits import require_max_length
from scoregate_scorer.errors import CheckError

_VOID_TAGS = "area base br col embed hr img input link meta source track wbr"
_OPTIONAL_END_TAGS = "html head body p li dt dd option optgroup rp rt thead tbody tfoot tr td th"
_OTHER_TAGS = (
    "a abbr address article aside audio b bdi bdo blockquote button canvas caption center cite "
    "code colgroup data datalist del details dfn dialog div dl em fieldset figcaption figure font "
    "footer form h1 h2 h3 h4 h5 h6 header hgroup i iframe ins kbd label legend main map mark math "
    "menu meter nav noscript object ol output picture pre progress q ruby s samp script section "
    "select slot small span strong style sub summary sup svg table template textarea time title "
    "u ul var video search acronym applet big blink frameset marquee nobr strike tt xmp"
)
_TAGS_WITHOUT_REQUIRED_END = frozenset(f"{_VOID_TAGS} {_OPTIONAL_END_TAGS}".split())
_TAGS_WITH_REQUIRED_END = frozenset(_OTHER_TAGS.split()) - {"svg", "math", "colgroup", "caption"}
_STANDARD_TAGS = _TAGS_WITHOUT_REQUIRED_END.union(_OTHER_TAGS.split())
# These take effect even without an end tag or an attribute.
_STANDALONE_TAGS = ("br", "hr", "script", "style", "iframe", "textarea")
_SENTINEL_TAG = "scoregate-end"  # appended to the answer, to find the elements that are still open


@dataclass
class _TagCollector:
    """An lxml parser target, which receives events so that no tree is built."""

    tags: Counter[str] = field(default_factory=Counter)
    end_tags: Counter[str] = field(default_factory=Counter)  # only those in the text
    tags_with_attributes: set[str] = field(default_factory=set)  # whose value is not empty
    has_event_handler: bool = False  # any tag, standard or not, has an event handler
    open_tags: list[str] = field(default_factory=list)
    is_complete: bool = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self.open_tags) > 256:
            raise CheckError("the HTML is nested more than 256 deep")
        if tag == _SENTINEL_TAG:
            self.is_complete = _TAGS_WITHOUT_REQUIRED_END.issuperset(self.open_tags)
        elif attributes and any(attributes.values()):
            self.tags_with_attributes.add(tag)
            self.has_event_handler |= any(
                name[:2] == "on" and attributes[name] for name in attributes
            )
        self.tags[tag] += 1
        self.open_tags.append(tag)

    def end(self, tag: str) -> None:
        self.open_tags.pop()

    def close(self) -> None:
        """lxml requires this method."""


def _parse_html(text: str) -> _TagCollector:
    from lxml import etree

    collector = _TagCollector()
    parser = etree.HTMLParser(target=collector, encoding="utf-8", no_network=True)  # type: ignore[arg-type]
    etree.fromstring(
        f"{require_max_length(text)}<{_SENTINEL_TAG}></{_SENTINEL_TAG}>".encode(), parser
    )
    has_stray_end_tag = any(
        entry.type_name == "ERR_TAG_NAME_MISMATCH" for entry in parser.error_log
    )
    # The parser supplies tags that the answer does not contain, such as `<body>` and `</span>`.
    lowercase_text = text.lower()
    written_tags = set(re.findall(r"<([a-z][^\s/<>]*)", lowercase_text))
    collector.tags = Counter(
        {tag: count for tag, count in collector.tags.items() if tag in written_tags}
    )
    collector.end_tags = Counter(re.findall(r"</(\w++)\s*+>", lowercase_text))
    if has_stray_end_tag or not _TAGS_WITH_REQUIRED_END.isdisjoint(
        collector.tags - collector.end_tags
    ):
        collector.is_complete = False
    return collector


class HtmlCheck(Check):
    """The base of checks that parse HTML."""

    required_tags: NameList = Field([], description="Elements that must be present, in any case.")

    def score_tags(self, collector: _TagCollector) -> Score:
        if missing := [tag for tag in self.required_tags if tag.lower() not in collector.tags]:
            return 0.0, {"problem": "required_tags", "missing": missing}
        return 1.0, {}


class IsHtml(HtmlCheck):
    """Passes if the whole answer is an HTML document or fragment.

    The answer must start and end with a tag, use at least one standard element, and close every
    element whose end tag HTML requires.
    """

    type_names = ("is-html",)
    example = Example({}, "<p>Due <b>Monday</b><br></p>", "<div>Due <b>Monday</b>")

    def score_answer(self, answer: Answer) -> Score:
        text = answer.raw.removeprefix("\ufeff").strip()
        if not (text.startswith("<") and text.endswith(">")):
            return 0.0, {"problem": "text_outside"}
        collector = _parse_html(text)
        if _STANDARD_TAGS.isdisjoint(collector.tags) or (
            text[:5] == "<?xml" and "html" not in collector.tags
        ):
            return 0.0, {"problem": "not_found"}
        return (
            self.score_tags(collector)
            if collector.is_complete
            else (0.0, {"problem": "unbalanced"})
        )


class ContainsHtml(HtmlCheck):
    """Passes if the answer uses a standard HTML element, or an event handler such as `onclick`.

    The element must be closed or have an attribute with a value, unless it is `br`, `hr`, `script`,
    `style`, `iframe` or `textarea`. Text such as `a<b and c>d` or `List<Object>` is not HTML.
    """

    type_names = ("contains-html",)
    example = Example({}, "It is due <b>Monday</b>.", "Use it if a<b and c>d.")

    def score_answer(self, answer: Answer) -> Score:
        if "<" in answer.raw:
            collector = _parse_html(answer.raw)
            intended_tags = [
                *collector.tags_with_attributes,
                *collector.end_tags,
                *_STANDALONE_TAGS,
            ]
            if collector.has_event_handler or _STANDARD_TAGS.intersection(
                collector.tags, intended_tags
            ):
                return self.score_tags(collector)
        return 0.0, {"problem": "not_found"}


CHECKS = (IsHtml, ContainsHtml)
