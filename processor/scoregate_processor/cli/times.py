"""The option type for a timestamp, a date or an age."""

from datetime import UTC, datetime
from typing import Any

import click

from scoregate_processor.runtime.times import parse_time
from scoregate_schemas.errors import InputError


class _TimeType(click.ParamType):  # type: ignore[type-arg]  # not generic in older click releases
    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        if isinstance(value, datetime):
            return value
        try:
            return parse_time(value, datetime.now(UTC))
        except InputError as error:
            self.fail(f"{error}.", param, ctx)


TIME_TYPE = _TimeType()
