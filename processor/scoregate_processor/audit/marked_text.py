"""Lists the texts of a choice with the spans on which checks failed. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scoregate_schemas.details_reader import CheckResult
from scoregate_schemas.exchange import Choice, Message


class Span(NamedTuple):
    start: int
    end: int
    check_name: str = ""


class MarkedText(NamedTuple):
    title: str
    text: str
    spans: Sequence[Span] = ()  # in order of their start

    def split_text(self) -> Iterator[tuple[str, bool]]:
        """Yield each segment and whether it is marked. Spans that overlap or touch are joined."""
        ranges: list[list[int]] = []
        for start, end, _ in self.spans:
            if ranges and start <= ranges[-1][1]:
                ranges[-1][1] = max(ranges[-1][1], end)
            else:
                ranges.append([start, end])
        offset = 0
        for start, end in ranges:
            yield from ((self.text[offset:start], False), (self.text[start:end], True))
            offset = end
        yield self.text[offset:], False


def mark_text(title: str, text: str, spans: Iterable[Span] = ()) -> MarkedText:
    # An older worker counted the offsets in all of a choice's texts joined together.
    return MarkedText(title, text, sorted(span for span in spans if span.start < len(text)))


def mark_message(title: str, message: Message, spans: Iterable[Span] = ()) -> list[MarkedText]:
    """A tool's result follows the call that produced it."""
    if (call := message.tool_call) is None:
        return [mark_text(title, message.text, spans)]
    result = mark_text(f"{title} ({call.name})", message.text, spans)
    if not call.arguments:
        return [result]
    return [MarkedText(f"call to {call.name}", call.unescaped_arguments), result]


def mark_choice(title: str, choice: Choice, failed_checks: list[CheckResult]) -> list[MarkedText]:
    """The answer is first. Reasoning and other delivered text are listed only if a check failed."""
    spans = defaultdict[tuple[str, int], list[Span]](list)
    for check in failed_checks:
        for location in check.locations:
            span = Span(location["start"], location["end"], check.name)
            spans[location["part"], location["index"]].append(span)

    texts = {("answer", 0): (title, choice.text)}
    for index, call in enumerate(choice.tool_calls):
        texts["tool_arguments", index] = f"call to {call.name}", call.unescaped_arguments
    if ("reasoning", 0) in spans:
        texts["reasoning", 0] = "reasoning", choice.reasoning
    if ("other_text", 0) in spans:
        texts["other_text", 0] = "other delivered text", choice.other_text
    return [mark_text(*texts[key], spans[key]) for key in texts]
