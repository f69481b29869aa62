"""SQL"""

from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.fields import NameList, NonEmptyList
from scoregate_scorer.assertions.support.limits import MAX_SPANS, require_max_length
from scoregate_scorer.assertions.support.sql_search import (
    StatementKind,
    find_embedded_sql,
    parse_whole_text,
)

if TYPE_CHECKING:
    from scoregate_scorer.assertions.support.sql_parsing import Statement

KindInAnyCase = Annotated[StatementKind, BeforeValidator(lambda kind: str(kind).lower())]


class SqlCheck(Check):
    """The base of checks that parse SQL."""

    allowed_statements: NonEmptyList[KindInAnyCase] | None = Field(
        None, description="Every statement must be of one of these kinds, also inside `WITH`."
    )
    required_tables: NameList = Field(
        [], description="Matched in any letter case, with or without their schema."
    )

    def score_statements(self, statements: list[Statement]) -> Score:
        kinds = {kind for statement in statements for kind in statement.kinds}
        tables = {table for statement in statements for table in statement.tables}
        details = {"statements": sorted(kinds)}
        if self.allowed_statements and not kinds.issubset(self.allowed_statements):
            return 0.0, {"problem": "allowed_statements", **details}
        if missing := [name for name in self.required_tables if name.casefold() not in tables]:
            return 0.0, {"problem": "required_tables", "missing": missing, **details}
        return 1.0, details


class IsSql(SqlCheck):
    """Passes if the whole answer is one or more SQL statements, without a code fence.

    The dialects of PostgreSQL, MySQL, SQL Server and BigQuery are accepted. The assertion checks
    only syntax, so it does not replace the permissions of a database.
    """

    type_names = ("is-sql",)
    example = Example(
        {"allowed_statements": ["select"]},
        "SELECT id FROM parcels;",
        "SELECT 1; DROP TABLE parcels",
    )

    def score_answer(self, answer: Answer) -> Score:
        statements = parse_whole_text(answer.raw)
        return self.score_statements(statements) if statements else (0.0, {"problem": "syntax"})


class ContainsSql(SqlCheck):
    """Passes if the answer contains SQL, in Markdown code, in a block quote or in prose.

    The options apply to all the statements together. In prose, a statement must look like code,
    for example through upper-case keywords, `*` or `=`. With `allowed_statements`, a block that is
    marked as SQL but does not parse is a failure.
    """

    type_names = ("contains-sql",)
    example = Example({}, "Run `select id from parcels`.", "Select a gift from the list.")

    def score_answer(self, answer: Answer) -> Score:
        embedded = find_embedded_sql(require_max_length(answer.raw))
        spans = [[sql.start, sql.end] for sql in embedded[:MAX_SPANS]]
        statements = [statement for sql in embedded for statement in sql.statements]
        has_invalid_block = not all(sql.statements for sql in embedded)
        if not statements or (self.allowed_statements and has_invalid_block):
            return 0.0, {"problem": "syntax" if embedded else "not_found", "spans": spans}
        score, details = self.score_statements(statements)
        return score, details | {"spans": spans}


CHECKS = (IsSql, ContainsSql)
