"""Parses a YAML or JSON file into plain data, and records the line number of every key."""

import re
from dataclasses import dataclass, field
from typing import Any

import orjson
import yaml

from scoregate_scorer.config_model import BlockScalar, PlainScalar
from scoregate_scorer.policy.finding import Finding, KeyPath

MAX_POLICY_BYTES = 2**20  # of the file, and of its text once aliases are expanded
MAX_VALUES = 50_000
MAX_DEPTH = 64

_DEPTH_MESSAGE = f"nested more than {MAX_DEPTH} levels deep, or an alias refers to itself"
_SIZE_MESSAGE = f"more than {MAX_VALUES:,} values or 1 MiB of text, with aliases expanded"
_TAG_MESSAGE = "YAML tags are not read; quote text that starts with !"
_TAG_PREFIX = "tag:yaml.org,2002:"
_PLAIN_TAGS = {"plain", *(_TAG_PREFIX + kind for kind in ("int", "float", "bool", "null"))}
_SUPPORTED_TAGS = _PLAIN_TAGS | {_TAG_PREFIX + kind for kind in ("str", "seq", "map")}

# Keyed by a phrase in the parser's error message.
_SYNTAX_HINTS = {
    "tab character": "indent with spaces",
    "cannot start any token": "indent with spaces, not tabs; quote text that starts with a sign",
    "mapping values": "check the indentation, and quote text that holds ': '",
    "escape": "put text that holds a backslash in single quotes",
    "end of stream": "close the quote, or finish writing the file",
    "alias": "define the anchor first, or quote text that starts with *",
    "anchor": "give each anchor its own name, or quote text that starts with &",
}
_DEFAULT_HINT = "check the indentation, quotes and brackets"
_JSON_ESCAPE = re.compile(rb"\\\\|(\\ud[89ab]..\\ud[c-f]..)", re.IGNORECASE)


class DocumentError(Exception):
    """The file cannot be parsed, so `finding` is the only one that can be reported."""

    def __init__(self, line: int, message: str) -> None:
        self.finding = Finding("error", (), message, line)


@dataclass
class YamlDocument:
    data: Any = None  # dicts, lists, text, `PlainScalar`, and None where a key has no value
    lines: dict[KeyPath, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def find_line(self, path: KeyPath) -> int:
        """Return the line of the key, or of its section if the key is missing."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path, 1)


def parse_document(data: bytes) -> YamlDocument:
    """Raises `DocumentError`."""
    if len(data) > MAX_POLICY_BYTES:
        raise DocumentError(1, "the file is larger than 1 MiB")
    if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        data = _JSON_ESCAPE.sub(_join_surrogates, data)
    try:
        _check_limits(data)
        roots = [root for root in yaml.compose_all(data, _Loader) if root.value != ""]
    except yaml.MarkedYAMLError as error:
        raise _convert_syntax_error(error, data) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise DocumentError(line, f"not text ({error.reason}); save the file as UTF-8") from None
    except UnicodeDecodeError:  # from the %-escapes of a tag
        raise DocumentError(1, _TAG_MESSAGE) from None
    if not roots:
        raise DocumentError(1, "the file is empty; `scoregate init` writes a starter policy")
    if len(roots) > 1:
        raise DocumentError(
            _get_line_number(roots[1]), "a second YAML document; keep one policy in a file"
        )
    builder = _DocumentBuilder()
    builder.document.data = builder.build_value(roots[0], (), 0)
    return builder.document


def _join_surrogates(escape: re.Match[bytes]) -> bytes:
    """JSON encodes an emoji as a pair of surrogate escapes, which YAML does not allow."""
    try:
        return str(orjson.loads(b'"%s"' % escape[1])).encode() if escape[1] else escape[0]
    except orjson.JSONDecodeError:
        return escape[0]


class _Loader(yaml.CBaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return "plain"
        return super().resolve(kind, value, implicit)


def _check_limits(data: bytes) -> None:
    """The composer recurses in C, so depth is checked before it runs."""
    depth = 0
    for count, event in enumerate(yaml.parse(data, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 3 * MAX_VALUES:
            raise DocumentError(
                _get_line_number(event), _DEPTH_MESSAGE if depth > MAX_DEPTH else _SIZE_MESSAGE
            )


def _convert_syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> DocumentError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = str(error.problem)
    if error.context and error.context_mark:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    hint = next((hint for phrase, hint in _SYNTAX_HINTS.items() if phrase in cause), _DEFAULT_HINT)
    if "\N{NO-BREAK SPACE}".encode() in data:  # as in text copied from a web page
        hint += "; the file has no-break spaces, which YAML does not take for spaces"
    return DocumentError(line, f"not valid YAML: {cause}; {hint}")


def _get_line_number(node: Any) -> int:
    return int(node.start_mark.line) + 1


class _DocumentBuilder:
    """Expands aliases and merge keys, within the limits."""

    def __init__(self) -> None:
        self.document = YamlDocument()
        self._value_count = self._char_count = 0

    def build_value(self, node: yaml.Node, path: KeyPath, depth: int) -> Any:
        self._validate_node(node, depth)
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, path, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            self.document.lines |= {
                (*path, n): _get_line_number(item) for n, item in enumerate(node.value)
            }
            return [
                self.build_value(item, (*path, n), depth + 1) for n, item in enumerate(node.value)
            ]
        if node.tag in _PLAIN_TAGS:
            return PlainScalar(node.value) if node.value else None
        return BlockScalar(node.value) if getattr(node, "style", None) in ("|", ">") else node.value

    def _validate_node(self, node: yaml.Node, depth: int) -> None:
        self._value_count += 1
        self._char_count += len(node.value)
        if depth > MAX_DEPTH:
            raise DocumentError(_get_line_number(node), _DEPTH_MESSAGE)
        if self._value_count > MAX_VALUES or self._char_count > MAX_POLICY_BYTES:
            raise DocumentError(_get_line_number(node), _SIZE_MESSAGE)
        if node.tag not in _SUPPORTED_TAGS:
            raise DocumentError(_get_line_number(node), _TAG_MESSAGE)

    def _build_mapping(self, node: yaml.MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        key_lines: dict[str, int] = {}
        for key, value in sorted(node.value, key=lambda pair: not _is_merge_key(pair[0])):
            if not isinstance(key, yaml.ScalarNode):
                raise DocumentError(
                    _get_line_number(key), "a key must be text; quote text that starts with {"
                )
            self._validate_node(key, depth)
            if _is_merge_key(key):
                mapping |= self._build_merged_mapping(value, path, depth)
                continue
            key_path = (*path, key.value)
            if key.value in key_lines:
                hint = "start each assertion with '- '" if key.value == "type" else "keep one"
                message = f"duplicate key, also on line {key_lines[key.value]}; {hint}"
                self.document.findings.append(
                    Finding("error", key_path, message, _get_line_number(key))
                )
            key_lines[key.value] = self.document.lines[key_path] = _get_line_number(key)
            mapping[key.value] = self.build_value(value, key_path, depth)
        return mapping

    def _build_merged_mapping(self, node: yaml.Node, path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in reversed(node.value) if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                raise DocumentError(
                    _get_line_number(source), "<< takes a mapping, or a list of mappings"
                )
            merged |= self.build_value(source, path, depth)
        return merged


def _is_merge_key(key: yaml.Node) -> bool:
    return bool(key.tag == "plain" and key.value == "<<")
