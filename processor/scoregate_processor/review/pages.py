"""Renders the pages, with headers that keep them private and let no other script run."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any

from aiohttp import web
from jinja2 import Environment
from markupsafe import Markup, escape

from scoregate_processor.audit.explain import format_outcome, format_reasons
from scoregate_processor.report.outcomes import get_effect
from scoregate_processor.report.page import create_environment
from scoregate_processor.report.text import escape_unprintable, format_policy
from scoregate_processor.review.selection import CHOICES, QUEUE_TITLES, Selection

_PRESERVED_CHARACTERS = re.compile(r"([\n\t\u061c\u200e\u200f]+)")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src {style}; script-src {script}; connect-src 'self'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def render_page(template_name: str, status: int = 200, **context: Any) -> web.Response:
    text = _get_environment().get_template(template_name).render(context)
    return web.Response(status=status, text=text, content_type="text/html", headers=_get_headers())


def build_redirect(url: str) -> web.Response:
    return web.Response(status=303, headers=_get_headers() | {"Location": url})


def compile_templates() -> None:
    """Otherwise, the first request for each page would compile its templates."""
    environment = _get_environment()
    for name in environment.list_templates():
        environment.get_template(name)


@cache
def _get_environment() -> Environment:
    environment = create_environment(__package__)
    environment.filters |= {
        "effect": lambda decision: get_effect(decision.outcome, decision.action),
        "multiline": _escape_multiline_text,
        "outcome": format_outcome,
        "policy": format_policy,
        "reasons": format_reasons,
    }
    environment.globals |= {"CHOICES": CHOICES, "QUEUE_TITLES": QUEUE_TITLES}
    environment.globals |= {"selection": Selection(), "previous": None}
    return environment


@cache
def _get_headers() -> dict[str, str]:
    hashes = {"style": _hash_template("review.css"), "script": _hash_template("review.js")}
    return {
        "Cache-Control": "no-store",
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY.format_map(hashes),
        "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin would be null
        "X-Content-Type-Options": "nosniff",
    }


def _hash_template(template_name: str) -> str:
    text = _get_environment().get_template(template_name).render()
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _escape_multiline_text(text: str) -> Markup:
    """Unlike overrides, direction marks reorder no letters, and right-to-left text needs them."""
    parts = _PRESERVED_CHARACTERS.split(text.replace("\r\n", "\n"))
    parts[::2] = map(escape_unprintable, parts[::2])
    return escape("".join(parts))
