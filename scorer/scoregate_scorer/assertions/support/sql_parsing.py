"""Parses SQL with sqlglot, and rejects what that lenient parser accepts but no database would.

Importing this module takes a fifth of a second.
"""

import logging
import re
from typing import Any, NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from scoregate_scorer.assertions.support.limits import WorkBudget
from scoregate_scorer.errors import CheckError

_DIALECTS = [Dialect.get_or_raise(name) for name in ("postgres", "mysql", "tsql", "bigquery")]
_KINDS_BY_NODE_TYPE: dict[type, str] = {
    exp.Query: "select",
    exp.TruncateTable: "truncate",
    exp.Transaction: "begin",
    **{
        kind: kind.__name__.lower()
        for kind in (
            *(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Alter, exp.Drop),
            *(exp.Grant, exp.Revoke, exp.Commit, exp.Rollback, exp.Set, exp.Use, exp.Show),
            exp.Describe,
        )
    },
}
# sqlglot keeps these as unparsed commands, as it does "drop it" and "call me".
_UNPARSED_STATEMENT = re.compile(
    r"""(?ix) call \s+ [\w.]+ \s* \( | replace \s+ into \s
    | (?:create|alter|drop) \s+ (?:or \s+ replace \s+)?
      (?:extension|user|role|type|domain|policy|trigger|function|procedure) \s+ \S"""
)
_ENGLISH_WORDS = frozenset(
    ["the", "an", "your", "our", "my", "their", "this", "these", "those", "it"]
)
# A token of the first set needs an operand after it, which no token of the second set can start.
_CLAUSE_STARTS = "COMMA FROM WHERE GROUP_BY ORDER_BY HAVING JOIN"
_OPERAND_PREFIXES, _OPERAND_TERMINATORS = (
    frozenset(TokenType[name] for name in f"{_CLAUSE_STARTS} {other_names}".split())
    for other_names in (
        "SELECT IN ALIAS USING SET PARTITION_BY BETWEEN RETURNING DOT INTO EXISTS",
        "SEMICOLON R_PAREN AND OR",
    )
)
_OPERAND_PREFIXES_AFTER = {
    TokenType.JOIN: _OPERAND_PREFIXES | {TokenType.ON},  # elsewhere `ON` can be a setting's value
    TokenType.GRANT: _OPERAND_PREFIXES - {TokenType.SELECT},  # here `SELECT` is a privilege
    TokenType.REVOKE: _OPERAND_PREFIXES - {TokenType.SELECT},
    TokenType.SEMICOLON: _OPERAND_PREFIXES,
}
_PUNCTUATION = (TokenType.COMMA, TokenType.SEMICOLON, TokenType.R_PAREN)


class Statement(NamedTuple):
    kinds: set[str]  # more than one if it contains a statement that writes
    tables: set[str]


class NotSqlError(Exception):
    """The text is not SQL. `offset` is the position that the parser reached, or 0."""

    def __init__(self, offset: int = 0) -> None:
        self.offset = offset


def parse_statements(text: str, budget: WorkBudget) -> list[Statement]:
    """Return the statements as parsed by the first dialect that accepts them all."""
    max_offset = 0
    for dialect in _DIALECTS:
        budget.spend_units(len(text) + 40)
        try:
            trees = _parse_trees(text, dialect)
        except NotSqlError as error:
            max_offset = max(max_offset, error.offset)
            continue
        if trees and all(map(_is_valid_statement, trees)):
            return [Statement(_collect_kinds(tree), _collect_tables(tree)) for tree in trees]
    raise NotSqlError(max_offset)


def _parse_trees(text: str, dialect: Dialect) -> list[Any]:
    def reject_record(record: logging.LogRecord) -> bool:
        return False  # its warnings quote the text

    logging.getLogger("sqlglot").addFilter(reject_record)
    try:
        tokens = dialect.tokenize(text)
        if (
            _has_missing_operand(tokens) or "/*!" in text
        ):  # MySQL runs the content of such a comment
            raise NotSqlError
        # Backtracking takes exponential time on some texts, such as many joins with no condition.
        parser = dialect.parser(error_message_context=len(text), max_nodes=10 * len(tokens) + 50)
        return [
            tree
            for tree in parser.parse(tokens, text)
            if tree and not isinstance(tree, exp.Semicolon)
        ]
    except ParseError as error:
        if str(error).startswith("Maximum"):
            raise CheckError("the SQL is too deeply nested to read") from None
        raise NotSqlError(
            len(error.errors[0]["start_context"] or "") if error.errors else 0
        ) from None
    except SqlglotError, AttributeError, IndexError, TypeError, ValueError:  # seen on odd prose
        raise NotSqlError from None
    finally:
        logging.getLogger("sqlglot").removeFilter(reject_record)


def _has_missing_operand(tokens: list[Token]) -> bool:
    previous, prefixes = TokenType.SEMICOLON, _OPERAND_PREFIXES
    for current in [*(token.token_type for token in tokens), TokenType.SEMICOLON]:
        if previous == TokenType.DOT and current not in _PUNCTUATION:
            previous = TokenType.VAR  # a keyword is a name here, as in `t.from`
            continue
        if previous in prefixes and current in _OPERAND_TERMINATORS:
            return True
        if previous == TokenType.L_PAREN and current == TokenType.COMMA:
            return True
        previous, prefixes = current, _OPERAND_PREFIXES_AFTER.get(current, prefixes)
    return False


def _is_valid_statement(tree: Any) -> bool:
    if isinstance(tree, exp.Command):
        return bool(_UNPARSED_STATEMENT.match(f"{tree.this} {tree.text('expression').strip()}"))
    return bool(_get_kind(tree)) and not any(map(_is_incomplete_node, tree.walk()))


def _is_incomplete_node(node: Any) -> bool:
    arguments = node.args
    match node:
        case exp.Select() if node.parent is None and not arguments.get("from_"):
            return (
                not node.expressions
                or node.is_star
                or any(column.parent_select is node for column in node.find_all(exp.Column))
            )
        case exp.Select():
            return not node.expressions
        case exp.Update() if not isinstance(node.parent, exp.When):
            return not node.expressions or not all(item.find(exp.EQ) for item in node.expressions)
        case exp.Insert() if not isinstance(node.parent, exp.When):
            return not (node.expression or arguments.get("default") or arguments.get("source"))
        case exp.Delete():
            return not (node.this or arguments.get("where"))
        case exp.Create() if node.kind == "TABLE" and isinstance(node.this, exp.Table):
            return not (node.expression or arguments.get("properties") or arguments.get("clone"))
        case exp.Group():
            return not any(arguments.values())
        case exp.Alias():
            return isinstance(node.this, exp.Star)
        case exp.Table():
            return node.name.lower() in _ENGLISH_WORDS or _has_reserved_alias(node)
    return False


def _has_reserved_alias(table: exp.Table) -> bool:
    """Whether the alias is a word of prose, or starts a clause that was cut off before `BY`."""
    is_clause_start = table.alias.lower() in ("order", "group")
    return table.alias == "to" or (is_clause_start and not table.args["alias"].this.quoted)


def _get_kind(node: Any) -> str:
    if isinstance(node, exp.Command):
        return str(node.this).lower()
    return next((name for kind, name in _KINDS_BY_NODE_TYPE.items() if isinstance(node, kind)), "")


def _collect_kinds(tree: Any) -> set[str]:
    nested_kinds = {
        _get_kind(parent.this) for parent in tree.find_all(exp.CTE, exp.Describe, exp.Subquery)
    }
    implied_kinds = {"create"} if tree.find(exp.Into) else set()
    return {_get_kind(tree)} | implied_kinds | (nested_kinds - {"", "select"})


def _collect_tables(tree: Any) -> set[str]:
    """Return each table with and without its schema. The name of a `WITH` query is omitted."""
    cte_names = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
    paths = ([part.name.casefold() for part in table.parts] for table in tree.find_all(exp.Table))
    table_paths = (path for path in paths if ".".join(path) not in cte_names)
    return {".".join(path[index:]) for path in table_paths for index in range(len(path))}
