# The policy language, one rule to a case. Model-written; test_cases.py gives the format.
- name: minimum length
  policy: {min_output_chars: 20, failure_action: {action: block}}
  inputs:
    - {answer: "OK", expect: {outcome: block, verdict: block, reason_code: quality.too_short, details.output_chars: 2, details.failures: [quality.too_short]}}
    - {answer: "Your parcel is at the depot in Leeds.", expect: {outcome: allow, verdict: allow, reason_code: ok, details.failures: [], policy.version: 1.0.0}}
    - {answer: "12345678901234567890", expect: {outcome: allow}}
    - {answer: "1234567890123456789", expect: {outcome: block}}
- name: an empty policy allows
  policy: {}
  inputs:
    - {answer: "x", expect: {reason_code: ok}}
- name: failures are joined in order
  policy:
    min_output_chars: 20
    min_sentences: 2
    assertions: [{type: contains, name: names-depot, config: {value: depot}}]
  inputs:
    - {answer: "Soon.", expect: {reason_code: "quality.too_short,quality.too_few_sentences,names-depot", details.sentence_count: 1}}
    - {answer: "It is at the depot. It leaves tonight.", expect: {reason_code: ok, details.sentence_count: 2}}
- name: fallback with a message
  policy: {min_output_chars: 20, failure_action: {action: fallback, fallback_message: "Please ask again."}}
  inputs:
    - {answer: "OK", expect: {outcome: fallback, verdict: allow, reason_code: quality.fallback, fallback_message: "Please ask again.", details.failures: [quality.too_short]}}
    - {answer: "Your parcel is at the depot in Leeds.", expect: {outcome: allow, reason_code: ok, fallback_message: null}}
- name: fallback with the built-in message
  policy: {min_output_chars: 20, failure_action: {action: fallback}}
  inputs:
    - {answer: "OK", expect: {fallback_message: "I apologize, but I cannot provide a sufficiently accurate response to this query."}}
- name: retry blocks
  policy: {min_output_chars: 20, failure_action: {action: retry, max_retries: 3}}
  inputs:
    - {answer: "OK", expect: {outcome: block, reason_code: quality.too_short}}
- name: stream_through does not score
  policy: {mode: stream_through, min_output_chars: 20}
  inputs:
    - {answer: "OK", expect: {outcome: allow, reason_code: quality.deferred}}
- name: an assertion's name defaults to its type
  policy: {assertions: [{type: is-json}]}
  inputs:
    - {answer: "Monday", expect: {reason_code: is-json, details.assertions.0.name: is-json, details.assertions.0.status: failed, details.assertions.0.score: 0}}
    - {answer: '{"day": "Monday"}', expect: {reason_code: ok, details.assertions.0.score: 100, details.assertions.0.threshold: 100}}
- name: only enforce with critical can fail an answer, even through the aggregate
  policy:
    thresholds: {min_aggregate: 0.9}
    assertions:
      - {type: contains, name: gate, config: {value: Monday}}
      - {type: contains, name: a, mode: audit, config: {value: zzz}}
      - {type: contains, name: s, mode: shadow, config: {value: zzz}}
      - {type: contains, name: w, severity: warning, config: {value: zzz}}
      - {type: contains, name: i, severity: info, config: {value: zzz}}
      - {type: contains, name: d, enabled: false, config: {value: zzz}}
  inputs:
    - {answer: "It arrives on Monday.", expect: {reason_code: ok, details.metrics.aggregate: 100, details.assertions.1.passed: false, details.assertions.2.passed: false, details.assertions.5: null}}
    - {answer: "It arrives on Friday.", expect: {reason_code: "quality.aggregate_below_threshold,gate"}}
- name: quorum
  policy:
    pass_policy: {strategy: quorum, quorum: 0.6}
    assertions:
      - {type: contains, name: a, config: {value: red}}
      - {type: contains, name: b, config: {value: green}}
      - {type: contains, name: c, config: {value: blue}}
  inputs:
    - {answer: "red and green", expect: {reason_code: ok, details.pass_policy_result.passed: true}}
    - {answer: "green", expect: {reason_code: "a,c", details.pass_policy_result.passed: false}}
- name: weighted average
  policy:
    pass_policy: {strategy: weighted_average, threshold: 0.75}
    assertions:
      - {type: contains, name: heavy, weight: 3, config: {value: red}}
      - {type: contains, name: light, weight: 1, config: {value: green}}
  inputs:
    - {answer: "red", expect: {reason_code: ok}}
    - {answer: "green", expect: {reason_code: heavy}}
- name: an unsupported type is an assertion error
  policy: {assertions: [{type: no-such-type, name: odd}]}
  inputs:
    - {answer: "Monday", expect: {reason_code: odd, details.assertions.0.status: error}}
- name: a threshold turns its benchmark on, and faithfulness needs context
  policy: {thresholds: {min_faithfulness: 0.5}}
  inputs:
    - {answer: "Penguins compose operas underwater.", expect: {reason_code: ok, details.has_context: false, details.metrics.faithfulness: null}}
    - answer: "Penguins compose operas underwater every winter near Jupiter."
      context: ["The parcel left the Leeds depot on Friday."]
      expect: {reason_code: quality.faithfulness_below_threshold, details.has_context: true, details.thresholds.min_faithfulness: 50}
    - answer: "The parcel left the Leeds depot on Friday."
      context: ["Our vans are electric. The parcel left the Leeds depot on Friday. Drivers rest on Sundays.", "Returns take ten days."]
      expect: {reason_code: ok, details.metrics.faithfulness: {min: 80, max: 100}}
- name: a benchmark written false stays off
  policy: {benchmarks: {ragas_relevancy: false}, thresholds: {min_relevancy: 0.9}}
  inputs:
    - {answer: "Penguins compose operas.", expect: {reason_code: ok, details.metrics.relevancy: null}}
- name: min_aggregate alone turns on relevancy and completeness
  policy: {thresholds: {min_aggregate: 0.01}}
  inputs:
    - answer: "Your parcel is at the Leeds depot and arrives on Monday."
      expect: {reason_code: ok, details.metrics.relevancy: {min: 1, max: 100}, details.metrics.completeness: {min: 1, max: 100}, details.metrics.aggregate: {min: 1, max: 100}, details.metrics.coherence: null}
- name: BLEU takes the context, else the reference
  policy: {bleu_reference: "the depot opens at nine on most working week days", thresholds: {min_bleu: 0.9}}
  inputs:
    - {answer: "the depot opens at nine on most working week days", expect: {reason_code: ok, details.metrics.bleu: 100}}
    - {answer: "the depot opens at nine", expect: {reason_code: quality.bleu_below_threshold, details.metrics.bleu: {min: 36.7, max: 36.9}}}
    - {answer: "vans leave the yard at noon", context: ["vans leave the yard at noon"], expect: {details.metrics.bleu: 100}}
- name: weights shape the aggregate
  policy:
    benchmarks: {bleu_score: true, coherence: true}
    bleu_reference: "the depot opens at nine on most working week days"
    weights: {bleu: 1, coherence: 0}
    assertions: [{type: contains, config: {value: depot}}]
  inputs:
    - {answer: "the depot opens at nine", expect: {details.metrics.base_aggregate: {min: 36.7, max: 36.9}, details.metrics.aggregate: {min: 68.3, max: 68.5}}}
- name: an industry profile overrides thresholds
  policy:
    bleu_reference: "the depot opens at nine on most working week days"
    thresholds: {min_bleu: 0.2}
    industry_profiles: {legal: {min_bleu: 0.9}}
  inputs:
    - {answer: "the depot opens at nine", expect: {reason_code: ok}}
    - {answer: "the depot opens at nine", verdictan: {industry: legal}, expect: {reason_code: quality.bleu_below_threshold, details.thresholds.min_bleu: 90}}
    - {answer: "the depot opens at nine", verdictan: {industry: Legal}, expect: {outcome: block}}
    - {answer: "the depot opens at nine", verdictan: {industry: retail}, expect: {reason_code: ok}}
- name: min_accuracy drives nli_entailment
  policy: {thresholds: {min_accuracy: 0.5}}
  inputs:
    - answer: "Penguins compose operas underwater every winter near Jupiter."
      context: ["The parcel left the Leeds depot on Friday."]
      expect: {reason_code: quality.accuracy_below_threshold, details.nli_external: false}
- name: llm-rubric is scored with no model
  policy: {assertions: [{type: llm-rubric, mode: audit, severity: warning, threshold: 0.7, config: {rubric: "Be clear and stay with the context."}}]}
  inputs:
    - {answer: "Your parcel is in Leeds.", context: ["The parcel is in Leeds."], expect: {reason_code: ok, details.assertions.0.score: {min: 0, max: 100}}}
- name: Responses bodies are scored
  policy: {min_output_chars: 20}
  inputs:
    - request: {model: m, input: "Where is my parcel?"}
      response: {object: response, status: completed, output: [{type: message, role: assistant, content: [{type: output_text, text: "Your parcel is at the depot."}]}]}
      expect: {reason_code: ok, details.output_chars: 28}
    - request: {model: m, input: "Where is my parcel?"}
      response: {object: response, status: completed, output: [{type: message, role: assistant, content: [{type: output_text, text: "OK"}]}]}
      expect: {reason_code: quality.too_short}
