"""Writes docs/assertions.md from the registry: `python -m tests.support.reference_page`."""

import inspect
import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml

from scoregate_scorer.assertions.registry import import_families

PAGE = Path(__file__).parents[2] / "docs" / "assertions.md"

INTRODUCTION = """\
# Assertion types

<!-- Generated from the classes by `python -m tests.support.reference_page`. -->

An assertion gives an answer a score from 0 to 1, and passes if the score reaches its `threshold`.
This page lists every assertion type with its options and an example. A test runs each example.

Options go under `config`. As a shorthand, `value` beside `type` sets the option that is marked
with \\*. These two assertions are therefore the same:

```yaml
- {type: contains, config: {value: Monday}}
- {type: contains, value: Monday}
```

The prefix `not-` negates a type, so the assertion passes when the type would fail. A few types are
stricter when they are negated, and their sections say so. A negated search for a phrase or a
pattern is called a *ban*. A ban reads all the text that the caller receives, unless its `include`
setting narrows that (see [Policies](policies.md)).

An assertion that cannot be scored has the status `error`, which is a failure with or without
`not-`. An assertion that does not apply has the status `skipped` and does not affect the decision.
For example, a type that reads text is skipped when the model only calls a tool.

The details of a result never quote the answer. Instead, `spans` holds up to 50 `[start, end]`
pairs of offsets into the original text, counted in Unicode code points.
"""

MATCHING = """\
## How text is matched

Models write the same words in many ways. The phrase types, `not-regex`, `not-starts-with` and
`is-refusal` therefore search a normalised copy of the text, which is close to what a reader sees.

| In the answer | In the normalised text |
|---|---|
| Curly quotes and apostrophes | Straight ones |
| A non-breaking hyphen, an en dash or a minus sign | A hyphen |
| Non-breaking and other special spaces | An ordinary space |
| Full-width and half-width forms, and ligatures | The ordinary characters |
| A letter followed by a combining accent | The accented letter |
| Soft hyphens, zero-width characters and other invisible characters | Removed |
| Arabic and Hebrew vowel marks, and the Arabic tatweel | Removed |
| Markdown marks and HTML tags for emphasis, strikethrough and inline code | Removed |
| A Markdown link | Its text |
| HTML entities, such as `&nbsp;` | The character that they stand for |
| Backslash escapes of JSON and Markdown, such as `\\n` | The character that they stand for |

These further rules apply:

- Text that matches exactly as it is written always counts as a match.
- A space in a phrase also matches several spaces or one line break, but not a blank line.
- When letter case is ignored, the Turkish capitals `İ` and `I` match their lower-case letters, and
  Greek capitals match accented vowels. Other accents are significant.
- In a `not-regex` pattern and with `whole_word`, a word also ends where Chinese, Japanese, Korean
  or Thai letters begin, so `\\b\\d{16}\\b` finds a number that touches such letters.
- A phrase or pattern that asks for no letter or digit, such as `’` or `\\n`, is matched only as it
  is written. This lets you ban a particular character.
- `regex` without `not-` reads only the original text, because it usually validates a format.

Normalising does not detect misspellings, or look-alike letters from another script.

## JSON Schema dialects

A `schema` option, and the schema of a tool in the request, may use any draft of JSON Schema. A
schema without `$schema` is read as draft 2020-12, or as draft 7 or 4 if it is valid only there.
OpenAPI's `nullable`, upper-case type names, and `true` as a schema are accepted too.
"""

LIMITS = """\
## Limits

An assertion that exceeds a limit has the status `error`, and its message names the limit.

| What is limited | Limit |
|---|---|
| All local checks of one event | 2 s of CPU time |
| One search for a pattern | 0.25 s of CPU time, plus 0.1 s for each million characters |
| One validation against a JSON Schema | 0.8 s of CPU time and 200 MiB |
| One call of a `python` function | Its `timeout_ms` and `max_memory_mib` |
| Nesting depth | 1,024 for JSON, and 256 for XML and HTML |
| Size of one JSON value | 300,000 opening brackets |
| An answer that is read as XML, HTML or SQL | 1,000,000 characters |
| An answer that is compared with a reference, question or context | 1,000,000 characters |
| SQL | 120,000 parsed characters, counted again for each dialect that is tried |
| `levenshtein` and `rouge-l` | 5 billion for the product of the two lengths |
| `contains-json`, `contains-xml` and `whole_word` | Tens of thousands of false starts |
| `verdictan.trajectory` and `verdictan.trace` | 100,000 steps and 200,000 spans |

Work that could stall a worker runs in a child process, which can be stopped. This applies to every
`python` function, to a pattern search that takes more than 10 ms or reads more than 50,000
characters, and to validation against a recursive or very large schema. The worker continues with
other events in the meantime.

JSON Schemas and XML documents never cause a network request or a file read.
"""


def _list_choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _list_choices(inner)]


def _format_code(value):
    return f"`` {value} ``" if "`" in value else f"`{value}`"


def _format_json(value):
    return _format_code(json.dumps(value, ensure_ascii=False, default=str))


def _render_option(check, name, field):
    name = field.alias or name
    star = "\\*" if name == check.flat_option else ""
    default = "required" if field.is_required() else _format_json(field.default)
    choices = ", ".join(map(_format_code, _list_choices(field.annotation)))
    notes = f"{field.description or ''} {choices and f'Choices: {choices}.'}".strip()
    return f"| `{name}`{star} | {'' if default == '`null`' else default} | {notes} |"


def _render_section(check):
    example = check.example
    fields = sorted(check.model_fields.items(), key=lambda item: not item[1].is_required())
    options = [_render_option(check, name, field) for name, field in fields]
    entry = {"type": check.type_names[0]} | ({"config": example.config} if example.config else {})
    style = None if example.config else False
    policy = yaml.safe_dump(
        [*example.preceding_assertions, entry], sort_keys=False, default_flow_style=style
    )
    samples = {"Request": example.request, "Passes": example.passing, "Fails": example.failing}
    parts = [
        f"### {', '.join(check.type_names)}",
        inspect.cleandoc(check.__doc__),
        f"Default threshold: {check.default_threshold:g}.",
        options and "\n".join(["| Option | Default | Notes |", "|---|---|---|", *options]),
        f"```yaml\n{policy}```",
        "\n".join(
            f"- {label}: {_format_json(sample)}" for label, sample in samples.items() if sample
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def render_page():
    index, sections = ["| Family | Types |", "|---|---|"], []
    for family in import_families():
        title = family.__doc__.splitlines()[0].rstrip(".")
        anchors = {c.type_names[0]: "-".join(c.type_names).replace(":", "") for c in family.CHECKS}
        index.append(f"| {title} | {', '.join(f'[{n}](#{a})' for n, a in anchors.items())} |")
        sections += [f"## {title}\n", *map(_render_section, family.CHECKS)]
    return "\n".join([INTRODUCTION, "\n".join(index) + "\n", MATCHING, *sections, LIMITS])


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
