"""Renders an HTML template. Every value is escaped, so user text cannot become markup."""

from datetime import UTC, datetime
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from scoregate_processor.report import charts
from scoregate_processor.report.text import (
    escape_unprintable,
    format_count,
    format_percentage,
    format_timestamp,
)


def render_template(template_name: str, **context: Any) -> str:
    """Templates extend `base.html`. They can use `charts` and the environment's filters."""
    template = create_environment().get_template(template_name)
    return template.render(charts=charts, generated_at=datetime.now(UTC), **context)


def create_environment(*package_names: str) -> Environment:
    """Load the templates of `package_names`, and then those of this package."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*package_names, __package__)]),
        auto_reload=False,
        autoescape=True,
        finalize=_escape_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": format_count,
        "percentage": format_percentage,
        "timestamp": format_timestamp,
    }
    return environment


def _escape_control_characters(value: object) -> object:
    """HTML escaping leaves bidirectional controls in place. `| e` opts out, to keep newlines."""
    return escape_unprintable(value) if type(value) is str else value
