"""The manual's links resolve, its commands exist, and its samples run."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from scoregate_processor.cli import main
from scoregate_schemas import read_event
from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer.answer import Answer
from scoregate_scorer.context import ExchangeContext, Reading
from scoregate_scorer.lint.load import lint_policy
from tests.support.events import VALID_ANSWER, build_chat_response, write_policy
from tests.support.provider import Provider

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?:^|`|\$ )scoregate ([a-z][^`|#>\n]*)", text, re.M):
        command, words = main, shlex.split(line)
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known_options = {name for option in command.params for name in option.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= known_options, line


def test_the_readmes_policy_is_clean_and_the_sample_event_is_valid():
    assert lint_policy(read_code_blocks("README.md", "yaml")[0].encode(), "README").findings == []
    assert read_event(read_code_blocks("docs/records.md", "json")[0].encode()).event_id == "7f3c"


def test_assertion_type_sample_scores_its_own_example():
    exec(read_code_blocks("docs/architecture.md", "python")[0], names := {"__name__": __name__})
    example = names["MaxLines"].example
    check, scores = names["MaxLines"](**example.config), []
    for text in (example.passing, example.failing):
        exchange = read_exchange(None, build_chat_response(text))
        answer = Answer(ExchangeContext(exchange, Reading()), exchange.choices[0])
        scores.append(check.score_answer(answer))
    assert scores == [(1.0, {"line_count": 1}), (0.0, {"line_count": 2})]


def test_architecture_page_names_only_modules_that_exist():
    paths = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 20
    assert [path for path in paths if not any(ROOT.glob(f"[pst]*/**/{Path(path).name}"))] == []


def test_getting_started_works_as_written(stack, tmp_path):
    page = "docs/getting-started.md"
    library, client = read_code_blocks(page, "python")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": env | {"OPENAI_API_KEY": "k"}, "check": True, "stdout": -1}
    output = subprocess.run(["sh", "-ec", read_code_blocks(page, "sh")[1]], **options).stdout
    assert b'"reason_code":"quality.too_short"' in output
    subprocess.run([sys.executable, "-c", library], **options)
    with Provider() as provider:
        stack.start_worker(tmp_path / "policy-config.yaml")
        client = client.replace("http://127.0.0.1:8080", stack.start_gateway(provider.url).url)
        subprocess.run([sys.executable, "-c", client], **options)
    assert stack.read_values("decisions")[0]["details"]["has_context"]


def test_the_stream_sample_works_as_written(stack, tmp_path):
    stack.start_worker(write_policy(tmp_path / "policy.yaml", min_output_chars=20))
    exec(read_code_blocks("docs/streams.md", "python")[0], names := {})

    async def read_answers(provider):
        async with (
            names["DecisionClient"](stack.cluster) as client,
            names["AsyncOpenAI"](base_url=provider.url, api_key="k") as model,
        ):
            return [
                "".join([text async for text in names["stream_answer"](client, model, question)])
                for question in (VALID_ANSWER, "No.")
            ]

    with Provider() as provider:
        assert asyncio.run(read_answers(provider)) == [VALID_ANSWER, "\n\nThe rest is withheld."]


def test_the_decision_client_sample_works_as_written(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("SCOREGATE_BROKERS", stack.cluster.brokers)
    monkeypatch.setenv("SCOREGATE_TOPIC_PREFIX", stack.cluster.topic_prefix)
    stack.start_worker(write_policy(tmp_path / "p.yaml", min_output_chars=20))
    exec(read_code_blocks("docs/gateway.md", "python")[0], names := {})
    results = [
        asyncio.run(names["check_answer"]({}, build_chat_response(text)))
        for text in (VALID_ANSWER, "No.")
    ]
    assert results == [VALID_ANSWER, "Withheld: quality.too_short"]
