import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import scoregate_scorer
from scoregate_scorer import PolicyError, Scorer
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.config_model import PlainScalar
from scoregate_scorer.lint.load import load_policy, parse_policy
from tests.support.policies import build_policy, build_policy_file, build_response, score_answers

TEXT = """\
pack: {name: café 😀, version: 1.10}
policies:
  chain: [quality-scorer]
policy:
  quality-scorer:
    min_output_chars: 20
    thresholds: {min_relevancy: 0.5}
    industry_profiles: {legal: {min_relevancy: 0.75}}
    assertions:
      - type: contains
        value: no
      - type: is-json
        config: {schema: {enum: [no, 1e-3, true, null, 2027-01-04]}}
    judge: {endpoint: "http://localhost/v1", model: 4, parameters: {temperature: 0}}
    failure_action:
      action: fallback
      fallback_message: |
        Sorry.
        Try again.
"""
POLICY = parse_policy(TEXT.encode(), "p.yaml")
DOCUMENT = POLICY.build_record().document
GRADER = {"endpoint": "http://localhost/v1/chat/completions", "model": "m"}


def list_leaves(value):
    if hasattr(value, "model_fields_set"):
        value = dict(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return (
        [x for item in value for x in list_leaves(item)]
        if type(value) in (list, tuple)
        else [value]
    )


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.rstrip().encode() + b"\n\n\n",
        f"# A comment\n---\n{TEXT}---\n".encode(),
        TEXT.replace(": 20", ":\t20  # why").encode(),
        TEXT.replace("value: no", "config: {value: 'no'}").encode(),
        TEXT.replace(
            "    min_o", "    mode: buffer\n    weights:\n    grader: ~\n    min_o"
        ).encode(),
        TEXT.replace("value: no", "value: no\n        config:").encode(),
        yaml.safe_dump(DOCUMENT).encode(),
        json.dumps(DOCUMENT).encode(),
        json.dumps(DOCUMENT, indent="\t", sort_keys=True).encode("utf-8-sig"),
        json.dumps(DOCUMENT, separators=(",", ":"), ensure_ascii=False).encode(),
    ],
    ids=range(13),
)
def test_same_policy_saved_another_way_has_the_same_fingerprint(data):
    policy = parse_policy(data, "p.yaml")
    assert (policy.fingerprint, policy.build_record().document) == (POLICY.fingerprint, DOCUMENT)


@pytest.mark.parametrize(
    ("old", "new"),
    [("20", "21"), ("1.10", "1.1"), ("value: no", "value: No"), ("true", "'true'"), ("0.75", "1")],
)
def test_change_of_meaning_changes_the_fingerprint(old, new):
    assert parse_policy(TEXT.replace(old, new).encode(), "p").fingerprint != POLICY.fingerprint


@pytest.mark.parametrize(
    "typed",
    ["no", "1.10", "007", "0x1F", "1_000", "true", "12:30", "2027-01-04", "null", "=", "<<"],
)
def test_text_keeps_what_was_typed(typed):
    policy = build_policy(f"assertions: [{{type: contains, value: {typed} }}]")
    assert policy.rules.assertions[0].config.value == typed


def test_free_form_values_are_read_as_yaml_1_2_reads_them():
    config = DOCUMENT["policy"]["quality-scorer"]["assertions"][1]["config"]
    assert config == {"schema": {"enum": ["no", 0.001, True, None, "2027-01-04"]}}


@pytest.mark.parametrize(
    ("typed", "value"),
    [("-3", -3), (".5", 0.5), ("007", "007"), ("1e999", "1e999"), ("9" * 20, 1e20), ("٣", "٣")],
)
def test_free_form_number_is_one_that_json_can_hold(typed, value):
    assert repr(PlainScalar(typed).typed_value) == repr(value)


@pytest.mark.parametrize("kind", CHECK_CLASSES)
def test_each_type_loads_from_yaml_and_again_from_its_record(kind):
    example = CHECK_CLASSES[kind].example
    if kind == "python":  # the example's own module does not exist
        example = example._replace(config={"function": "operator:eq", "config": {"a": [1, "no"]}})
    rules = {
        "assertions": [*example.preceding_assertions, {"type": kind, "config": example.config}]
    }
    policy = build_policy(rules | {"grader": GRADER})
    assert not [leaf for leaf in list_leaves(policy) if isinstance(leaf, PlainScalar)]
    built = CHECK_CLASSES[kind].model_validate(example.config)
    assert policy.rules.assertions[-1].config.model_dump() == built.model_dump()
    again = parse_policy(json.dumps(policy.build_record().document).encode(), "record")
    assert again.build_record().document == policy.build_record().document


def test_no_unquoted_marker_reaches_the_policy():
    assert {type(leaf) for leaf in list_leaves(POLICY)} == {str, int, float, bool, type(None)}


@given(st.text(min_size=1), st.sampled_from([yaml.safe_dump, json.dumps]))
def test_any_text_that_a_program_writes_is_read_back(text, dump):
    file = {"policy": {"quality-scorer": {"assertions": [{"type": "equals", "value": text}]}}}
    assert parse_policy(dump(file).encode(), "p").rules.assertions[0].config.value == text


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    rules = build_policy("""
        thresholds: &base {min_bleu: 0.1, min_relevancy: 0.1, min_coherence: 0.1}
        industry_profiles:
          retail: &retail {min_relevancy: 0.2}
          legal: {min_bleu: 0.3, <<: [*retail, *base]}
          other: *base
    """).rules
    legal = rules.industry_profiles["legal"]
    assert (legal.min_bleu, legal.min_relevancy, legal.min_coherence) == (0.3, 0.2, 0.1)
    assert rules.industry_profiles["other"] == rules.thresholds


def test_disabled_pack_allows_everything():
    policy = parse_policy(b"pack: {enabled: no}\n" + build_policy_file("min_output_chars: 9"), "p")
    assert Scorer(policy).score(None, build_response("")).reason_code == "quality.deferred"


def test_unsupported_type_loads_only_where_that_is_allowed():
    data, lines = build_policy_file("assertions: [{type: javascript, config: {code: x}}]"), []
    with pytest.raises(PolicyError, match=r"p:3: error: .*unsupported assertion type javascript"):
        parse_policy(data, "p")
    assert parse_policy(data, "p", allow_unsupported=True, warn=lines.append).rules.assertions
    assert "javascript" in lines[0]
    with pytest.raises(PolicyError, match="min_sentence"):
        parse_policy(data + b"\n    min_sentence: 1", "p", allow_unsupported=True)


def test_services_get_the_warnings():
    lines = []
    parse_policy(
        build_policy_file("min_sentences: 1\nindustry: legal"), "p.yaml", warn=lines.append
    )
    assert lines == ["p.yaml:4: warning: industry: is accepted but does nothing; remove it"]


@pytest.mark.parametrize("name", ["missing.yaml", "."])
def test_file_that_cannot_be_opened_is_a_policy_error(tmp_path, name):
    with pytest.raises(PolicyError, match="cannot read the policy"):
        load_policy(tmp_path / name)


def assert_loads_or_is_rejected(data):
    try:
        policy = parse_policy(data, "p", allow_unsupported=True)
    except PolicyError as refusal:
        return str(refusal).splitlines()[1].startswith("p:")
    return Scorer(policy).policy.build_record().encode()


def test_file_cut_off_anywhere_loads_or_is_rejected():
    data = TEXT.encode()
    assert all(assert_loads_or_is_rejected(data[:end]) for end in range(len(data)))


PIECES = [
    *" \t\n:-[]{},&*!|>'\"%#?\\\0\xff",
    "<<: ",
    "&a ",
    "*a",
    "!!int ",
    "---\n",
    "1e999",
    "\\ud83d",
]
edits = st.tuples(st.integers(0, len(TEXT)), st.integers(0, 12), st.sampled_from(["", *PIECES]))


@settings(max_examples=400)
@given(st.lists(edits, min_size=1, max_size=3))
def test_mutated_file_raises_nothing_but_policy_error(changes):
    data = TEXT.encode()
    for at, length, piece in changes:
        data = data[:at] + piece.encode("latin-1") + data[at + length :]
    assert assert_loads_or_is_rejected(data)


KEYS = ["type", "name", "value", "config", "threshold", "min_bleu", "env", "schema", "min", ""]
junk = st.recursive(
    st.sampled_from([None, True, 0, 1, -1, 0.5, 10**30, float("nan"), "", "a", "(", "contains"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.data())
def test_any_value_under_any_key_raises_nothing_but_policy_error(data):
    kind = data.draw(st.sampled_from(sorted(CHECK_CLASSES)))
    config = dict(CHECK_CLASSES[kind].example.config)
    entry = {"type": kind, "config": config}
    rules = {"assertions": [entry], "grader": dict(GRADER)}
    file = {"pack": {}, "policies": {}, "policy": {"quality-scorer": rules}}
    section, keys = data.draw(
        st.sampled_from(
            [
                (config, [*CHECK_CLASSES[kind].model_fields, "schema"]),
                (entry, KEYS),
                (rules, [*type(POLICY.rules).model_fields]),
                (rules["grader"], [*type(POLICY.rules.judge).model_fields]),
                (file["policies"], ["chain"]),
                (file, [*file]),
            ]
        )
    )
    section[data.draw(st.sampled_from(keys))] = data.draw(junk)
    assert assert_loads_or_is_rejected(yaml.safe_dump(file).encode())


@pytest.mark.parametrize(
    "block", ["judge: {enabled: false, threshold: 0.9}", "judge: {}", "grader: {}"]
)
def test_model_that_is_never_called_need_not_be_named(block):
    assert build_policy(block).fingerprint == build_policy({}).fingerprint
    with pytest.raises(PolicyError, match=r"judge\.endpoint"):
        build_policy("judge: {enabled: true}")


@pytest.mark.parametrize("style", [">", "|", ">-", "|+"])
@pytest.mark.parametrize(
    "assertion",
    [
        "type: not-contains\n    value: {}\n      we guarantee",
        "type: not-regex\n    value: {}\n      we guarantee",
        "type: not-icontains-any\n    value:\n      - {}\n        we guarantee",
        "type: not-starts-with\n    config:\n      value: {}\n        we guarantee",
    ],
)
def test_block_scalar_matches_without_its_final_line_break(assertion, style):
    rules = f"assertions:\n  - {assertion.format(style)}\n"
    assert score_answers(rules, "we guarantee it.").outcome == "block"


def test_fingerprint_of_a_ban_without_include_is_stable():
    rules = "assertions: [{type: not-icontains, value: guaranteed}]"
    assert build_policy(rules).fingerprint == "469874c20200dab2"


def test_public_functions_build_the_same_policy_from_text_and_data():
    document = yaml.safe_load(build_policy_file("min_output_chars: 3"))
    policy = scoregate_scorer.build_policy(document)
    assert policy == scoregate_scorer.parse_policy(yaml.safe_dump(document))
    assert Scorer(policy).score(None, build_response("No")).reason_code == "quality.too_short"


def test_compile_policy_rejects_a_missing_secret(monkeypatch):
    monkeypatch.delenv("UNSET_KEY", raising=False)
    content = build_policy_file({"judge": GRADER | {"secret_key_ref": {"env": "UNSET_KEY"}}})
    with pytest.raises(PolicyError, match="needs variables that are not set: UNSET_KEY"):
        scoregate_scorer.compile_policy(content, "p.yaml")


def test_record_holds_no_secret_of_a_url_path():
    def build_webhook_policy(token):
        url = f"https://hooks.example.com/services/{token}"
        return build_policy({"assertions": [{"type": "webhook", "value": url}]})

    policy = build_webhook_policy("hunter2")
    assert b"hunter2" not in policy.build_record().encode()
    assert policy.fingerprint != build_webhook_policy("other").fingerprint
