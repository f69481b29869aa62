import jsonschema_rs
import pytest
import yaml

from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.policy.schema import build_policy_schema
from tests.support.policies import build_policy_file


@pytest.fixture(scope="module")
def is_valid():
    validator = jsonschema_rs.validator_for(build_policy_schema())
    return lambda rules: validator.is_valid(yaml.safe_load(build_policy_file(rules)))


@pytest.mark.parametrize("kind", CHECK_CLASSES)
def test_schema_knows_each_types_options(is_valid, kind):
    config, flat = CHECK_CLASSES[kind].example.config, CHECK_CLASSES[kind].flat_option
    assert is_valid({"assertions": [{"type": kind, "config": config}]})
    assert not is_valid({"assertions": [{"type": kind, "config": config | {"typo": 1}}]})
    if flat in config:
        others = {key: value for key, value in config.items() if key != flat}
        entry = {"type": f"not-{kind}", "value": config[flat], "config": others}
        assert is_valid({"assertions": [entry]})


@pytest.mark.parametrize(
    "rules",
    [
        "min_sentences: 1\nthresholds:\nassertions:\njudge:\nindustry_profiles:",
        "assertions: [{type: contains, value: 1.10}, {type: is-json, config: }]",
        "assertions: [{type: contains-any, value: alone}]",
        "mock_scoring: true\nfailure_action: {action: retry, max_retries: 2}",
    ],
)
def test_schema_accepts_what_the_loader_accepts(is_valid, rules):
    assert is_valid(rules)


@pytest.mark.parametrize(
    "rules",
    [
        "min_output_char: 9",
        "thresholds: {min_relevancy: 75}",
        "failure_action: {action: blok}",
        "assertions: [{type: containz, value: a}]",
        "assertions: [{type: contains}]",
        "assertions: [{type: contains, value: a, treshold: 1}]",
        "assertions: [{type: is-refusal, value: a}]",
        "judge: {model: m}",
    ],
)
def test_schema_rejects_a_typo(is_valid, rules):
    assert not is_valid(rules)
