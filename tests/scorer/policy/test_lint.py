import pytest

from scoregate_scorer.lint.load import lint_policy
from tests.support.policies import build_policy_file, list_findings

RULE = "min_sentences: 1\n"
FILE = build_policy_file(RULE).decode()
MODEL = "endpoint: 'http://localhost/v1/chat/completions', model: m"
SECRET = "sk-proj-Zq81LmN4x7Tt0aVb3Kd9"
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


def assert_single_finding(findings, severity, line, *texts):
    assert len(findings) == 1, findings
    assert findings[0].startswith(f"p.yaml:{line}: {severity}: "), findings
    assert all(text in findings[0] for text in texts), findings


def truncate_id(value):
    return str(value)[:40]


@pytest.mark.parametrize(
    ("text", "line", "expected_message"),
    [
        ("", 1, "the file is empty"),
        ("# to do\n---\n", 1, "the file is empty"),
        ("hello", 1, "quality-scorer: is missing"),
        ("policy:\n", 1, "quality-scorer: is missing"),
        ("policy:\n  quality-scorer:\n", 2, "is empty; indent the rules"),
        ("policy:\n  quality-scorer:\n    min_output_ch", 2, "must be a section"),
        (FILE + "    bleu_reference: 'cut", 4, "close the quote"),
        (FILE + "\0\0\0", 4, "not text"),
        (FILE + "\tmode: buffer", 4, "indent with spaces"),
        (FILE + "      mode: buffer", 4, "check the indentation"),
        (FILE + '    bleu_reference: "\\d"', 4, "single quotes"),
        (FILE + "    bleu_reference: *bold*", 4, "quote text that starts with *"),
        (FILE + "    bleu_reference: !important", 4, "quote text that starts with !"),
        (FILE + "    bleu_reference: {{name}}", 4, "quote text that starts with {"),
        ("a: !%ed%a0%80 b", 1, "YAML tags are not read"),
        ("policy:\n  quality-scorer:\n    assertions:", 2, "is empty; indent the rules"),
        (FILE + "    mode:\xa0buffer\n    weights: {}", 5, "no-break spaces"),
        (FILE + "    <<: 3", 4, "<< takes a mapping"),
        (FILE + "---\n" + FILE, 5, "a second YAML document"),
        (FILE + "    min_sentences: 2", 4, "duplicate key, also on line 3"),
        (FILE + "  min_output_chars: 9", 4, "move min_output_chars under policy.quality-scorer"),
        (FILE + "assertions: []", 4, "is outside the rules"),
        (FILE + "  min_faithfullness: 0.5", 4, "move min_faithfulness under thresholds"),
        (FILE + "pack: {min_sentences: 2}", 4, "is outside the rules"),
        (FILE + "quality-scorer: {}", 4, "the rules go under policy"),
        (FILE + "  quality_scorer: {}", 4, "the rules go under policy"),
        (FILE + "policies: {chain: [pii]}", 4, "nothing would be scored"),
        (FILE + "policies: {chain: []}", 4, "nothing would be scored"),
        (FILE + "policies: [quality-scorer]", 4, "write chain:"),
        (FILE + "pack: {enabled: maybe}", 4, "must be true or false"),
        (FILE + "#" * 2**20, 1, "larger than 1 MiB"),
        ("- " * 400_000, 1, "nested more than 64 levels"),
        ("[" * 900_000, 1, "nest"),
        ("a: &a [*a]", 1, "refers to itself"),
        ("a: &a {<<: *a}", 1, "refers to itself"),
        (ALIAS_BOMB, 1, "with aliases expanded"),
        (f"a: &a {'x' * 500_000}\nb: [*a, *a]", 1, "with aliases expanded"),
        ("[" + "a," * 400_000 + "]", 1, "more than 50,000 values"),
    ],
    ids=truncate_id,
)
def test_invalid_file_gets_one_error_with_its_line_and_fix(text, line, expected_message):
    assert_single_finding(list_findings(text.encode()), "error", line, expected_message)
    assert lint_policy(text.encode(), "p.yaml").policy is None


def test_another_encoding_is_rejected_with_its_line():
    assert_single_finding(list_findings((FILE + "# café\n").encode("cp1252")), "error", 4, "UTF-8")


@pytest.mark.parametrize(
    ("rules", "expected_message"),
    [
        ("min_output_char: 9", "did you mean min_output_chars?"),
        ("zzz: 9", "the keys here are mode, min_output_chars"),
        ("min_bleu: 0.5", "move it directly under thresholds"),
        ("thresholds: {min_output_chars: 9}", "move it directly under policy.quality-scorer"),
        ("thresholds: {faithfulness: 0.5}", "did you mean min_faithfulness?"),
        ("industry_profiles: {legal: {min_blue: 0.5}}", "legal.min_blue: unknown key; did you"),
        ("weights: {ragas_relevancy: 2}", "did you mean relevancy?"),
        ("min_output_chars:", "has no value"),
        ("min_output_chars: -1", "must be greater than or equal to 0"),
        ("min_output_chars: 2.5", "must be a whole number"),
        ("thresholds: {min_bleu: 75}", "for 75% write 0.75"),
        ("thresholds: {min_bleu: 7.5%}", "for 7.5% write 0.075"),
        ("thresholds: {min_bleu: nan}", "min_bleu: must be"),
        ("failure_action: {action: fall-back}", "did you mean fallback?"),
        ("failure_action: block", "must be a section"),
        ("industry_profiles: {a: {min_bleu: 1}, A: {min_bleu: 1}}", "the same industry as a"),
        ("assertions: {type: is-json}", "must be a list"),
        ("assertions: [is-json]", "assertions[0]: must be a section"),
        ("assertions: [{name: a}]", "type: is required"),
        ("assertions: [{type: not-containz}]", "did you mean not-contains?"),
        ("assertions: [{type: is-json, type: is-json}]", "start each assertion with '- '"),
        ("assertions: [{type: contains, value: [a]}]", "assertions[0].value: must be text"),
        ("assertions: [{type: contains, value: }]", "has no value"),
        ("assertions: [{type: contains, value: a, config: {value: b}}]", "not both"),
        ("assertions: [{type: contains, value: a, whole_word: true}]", "move it under config"),
        ("assertions: [{type: is-json, config: {threshold: 1}}]", "move it out of config"),
        (
            "assertions: [{type: python, value: 'operator:eq', config: {code: 'return 1'}}]",
            "never executed",
        ),
        ("assertions: [{type: classifier, value: spam}]", "add a grader block"),
        ("assertions: [{type: assert-set, value: [a]}]", "no earlier, enabled assertion"),
        (
            "assertions: [{type: assert-set, value: [a]}, {type: is-json, name: a}]",
            "no earlier, enabled assertion is called a",
        ),
        (
            "assertions: [{type: is-json, enabled: false}, {type: assert-set, value: [is-json]}]",
            "no earlier, enabled assertion is called is-json",
        ),
        (
            "assertions: [&a {type: is-json, mode: audit}, *a, {type: max-score, value: is-json}]",
            "several assertions are called is-json",
        ),
    ],
    ids=truncate_id,
)
def test_invalid_rule_gets_one_error_with_its_line_and_fix(rules, expected_message):
    assert_single_finding(
        list_findings(build_policy_file(RULE + rules)), "error", 4, expected_message
    )


@pytest.mark.parametrize(
    ("rules", "expected_message"),
    [
        ("mock_scoring: true", "does nothing"),
        ("assertions: [{type: not-icontains, value: “we guarantee”}]", "curly quotes"),
        ("assertions: [{type: not-contains-any, config: {values: [a, ‘b’]}}]", "curly quotes"),
        ("failure_action: {max_retries: 3}", "does nothing"),
        ("assertions: [{type: is-json, on_fail: mask}]", "finds no span"),
        ("assertions: [{type: contains, value: a, on_fail: mask}]", "finds no span"),
        ("assertions: [{type: is-json, on_fail: retry, mode: audit}]", "applies only"),
        (
            "assertions: [{type: not-contains, value: a, on_fail: mask}]\n"
            "pass_policy: {strategy: quorum}",
            "masks nothing",
        ),
        ("failure_action: {fallback_message: Sorry.}", "is never sent"),
        ("mode: stream_through", "allows every answer"),
        ("thresholds: {min_bleu: 0}", "cannot fail at 0"),
        ("assertions: [{type: word-count, config: {min: 0}}]", "cannot fail"),
        ("thresholds: {min_bleu: 1}\nbenchmarks: {bleu_score: no}", "bleu_score is false"),
        ("industry_profiles: {a: {min_bleu: 1}}\nbenchmarks: {bleu_score: no}", "is false"),
        ("industry_profiles: {legal: }", "overrides nothing"),
        ("thresholds: {min_aggregate: 1, min_bleu: 1}\nweights: {bleu: 0}", "nothing to weigh"),
        ("weights: {bleu: 2}", "its benchmark is off"),
        ("bleu_reference: text", "is not used"),
        ("pass_policy: {strategy: quorum, quorum: 0}\nassertions: [type: is-json]", "cannot fail"),
        ("pass_policy: {threshold: 0.9}", "set strategy: weighted_average"),
        ("pass_policy: {strategy: quorum}", "no gating assertion"),
        (
            "pass_policy: {strategy: weighted_average}\nassertions: [{type: is-json, weight: 0}]",
            "every weight is 0",
        ),
        ("assertions: [{type: is-json, threshold: 0}]", "cannot fail at 0"),
        ("assertions: [{type: not-is-json, threshold: 0}]", "cannot pass at 0"),
        ("assertions: [type: is-json, type: not-is-json]", "no answer can pass"),
        (
            "assertions: [{type: contains, value: Refunds}, {type: not-icontains, value: refund}]",
            "no answer can pass",
        ),
        ("assertions: [type: is-json, type: is-json]", "give each its own name"),
        ("assertions: [{type: is-json, name: 'a,b'}]", "misread in a reason code"),
        ("assertions: [{type: contains, value: null}]", "null is read as text"),
        ("assertions: [{type: regex, value: 'a*'}]", "matches every answer"),
        ("assertions: [{type: finish-reason, value: stop, include: [reasoning]}]", "not read"),
        ("assertions: [{type: llm-rubric, value: Be kind.}]", "rough local estimate"),
        (f"grader: {{{MODEL}}}", "is never called"),
        (f"judge: {{{MODEL}, sampling_rate: 0}}", "is never called"),
        (f"judge: {{{MODEL}, threshold: 0}}", "cannot fail"),
        (f"judge: {{{MODEL}, warn_threshold: 0.9}}", "never used above threshold"),
        (
            "bleu_reference: |\n  Text.\n  min_output_chars: 9\nbenchmarks: {bleu_score: true}",
            "the line with min_output_chars is part of this text",
        ),
    ],
    ids=truncate_id,
)
def test_rule_that_does_not_do_what_it_seems_to_gets_one_warning(rules, expected_message):
    assert_single_finding(
        list_findings(build_policy_file(RULE + rules)), "warning", 4, expected_message
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("providers: {targets: []}", "this section is ignored"),
        ("packs: {}", "did you mean pack?"),
        ("pack: {enabeld: false}", "did you mean enabled?"),
        ("pack: {enabled: false}", "allows every answer"),
        ("  pii-detector: {action: redact}", "only quality-scorer runs here"),
        ("policies: {chain: [pii-detector, quality-scorer]}", "chain[0]: only quality-scorer"),
    ],
)
def test_key_outside_the_rules_is_ignored_with_a_warning(text, expected_message):
    assert_single_finding(list_findings((FILE + text).encode()), "warning", 4, expected_message)


def test_policy_that_cannot_fail_gets_a_warning():
    rules = "assertions: [{type: is-json, mode: audit}]"
    assert_single_finding(list_findings(build_policy_file(rules)), "warning", 2, "no rule can fail")


@pytest.mark.parametrize(
    "text",
    [
        "pack:\npolicies:\nx-shared: {min_bleu: 1}",
        "pack: {description: Ours., tags: [a]}\npolicies: {chain: }",
        "    thresholds:\n    assertions:\n    judge:\n    industry_profiles:\n    reading: {}",
        "    thresholds: {min_bleu: 0.5}\n    industry_profiles: {poetry: {min_bleu: 0}}",
        "    pass_policy: {strategy: all, quorum: 0.5, threshold: 0.5}",
        "    assertions: [{type: is-json, when: answer}, {type: not-is-json, when: tool_turn}]",
        "    assertions: [{type: icontains, value: ok}, {type: not-contains, value: ok}]",
        "    assertions: [{type: contains-any, value: [a, b]}, {type: not-contains, value: a}]",
        "    assertions: [{type: classifier, value: spam, enabled: false}]",
        f"    judge: {{{MODEL}, secret_key_ref: {{env: GPT4O_JUDGE_API_KEY_2}}}}",
    ],
    ids=truncate_id,
)
def test_valid_policy_gets_no_finding(text):
    assert list_findings((FILE + text).encode()) == []


def test_every_finding_comes_at_once_in_the_order_of_the_file():
    rules = """
        thresholds: {min_bleu: 75}
        assertions:
          - {type: contains, name: first}
          - {type: is-jsn}
          - {type: assert-set, value: [first, third]}
          - {type: is-json, threshold: 0}
        min_sentence: 2
        mock_scoring: true
    """
    findings = lint_policy(build_policy_file(rules), "p.yaml").findings
    assert [(f.line, f.severity[0]) for f in findings] == [
        *[(3, "e"), (5, "e"), (6, "e"), (7, "e")],
        *[(8, "w"), (9, "e"), (10, "w")],
    ]


@pytest.mark.parametrize(
    "rules",
    [
        f"judge: {{{MODEL}, api_key: {SECRET}}}",
        f"judge: {{{MODEL}, {SECRET}}}",
        f"judge: {{{MODEL}, secret_key_ref: {SECRET}}}",
        f"judge: {{{MODEL}, secret_key_ref: {{env: {SECRET}}}}}",
        f"judge: {{{MODEL}, secret_key_ref: {{env: {SECRET.replace('-', '_')}}}}}",
        f"judge: {{{MODEL}, timeout_ms: {SECRET}}}",
        f"judge: {{model: m, endpoint: 'http://user:{SECRET}'}}",
        f"judge: {{model: m, endpoint: 'http://[{SECRET}]'}}",
        f"judge: {{{MODEL}, token: '{SECRET}",
        f"assertions: [{{type: is-json, value: {{type: {SECRET}}}}}]",
        f"mode: {SECRET}",
        f"mode: *{SECRET}",
        f"mode: !{SECRET} a",
        f"assertions: [type: {SECRET}]",
    ],
    ids=range(14),
)
def test_pasted_secret_is_rejected_and_not_echoed(rules):
    expected_message = "\n".join(list_findings(build_policy_file(rules)))
    assert ": error: " in expected_message
    assert SECRET[-12:] not in expected_message
