# Everyday answers and policy files that are easy to misread. Model-written; test_cases.py gives the format.
- name: turns that are not plain text
  policy: {min_output_chars: 20}
  inputs:
    - message: {content: null, tool_calls: [&call {id: c1, type: function, function: {name: find_parcel, arguments: "{}"}}]}
      expect: {reason_code: ok, details.tool_turn: true}
    - {message: {content: "\n", tool_calls: [*call]}, expect: {reason_code: ok, details.tool_turn: true}}
    - {message: {content: "Let me check.", tool_calls: [*call]}, expect: {reason_code: ok, details.tool_turn: true}}
    - {message: {content: null}, expect: {reason_code: quality.too_short}}
    - {answer: "", expect: {reason_code: quality.too_short, details.sentence_count: 0}}
    - {answer: "                              ", expect: {reason_code: quality.too_short}}
    - {message: {content: null, refusal: "That is outside what I can do."}, expect: {reason_code: ok, details.output_chars: 30}}
    - message: {content: [{type: thinking, thinking: [{type: text, text: "Let me weigh this up first."}]}, {type: text, text: "Monday."}]}
      expect: {reason_code: quality.too_short, details.output_chars: 7}
    - response: {choices: [{index: 0, message: {content: "Your parcel arrives on Monday."}}, {index: 1, message: {content: "No"}}]}
      expect: {reason_code: quality.too_short, details.choice_index: 1}
    - {response: {choices: []}, expect: {outcome: block, reason_code: quality.unreadable_response}}
    - {response: {choices: [{message: null}]}, expect: {outcome: block, reason_code: quality.unreadable_response}}
    - {response: {status: incomplete, output: [{type: reasoning, summary: []}]}, expect: {reason_code: quality.too_short}}
    - {answer: "All done \ud83d", expect: {details.output_chars: 10}}
    - {answer: "a\0b", expect: {details.output_chars: 3}}
- name: JSON as the application would parse it
  policy: {assertions: [{type: is-json}]}
  inputs:
    - response: {output: [{type: reasoning, summary: []}, {type: message, content: [{type: output_text, text: '{"eta":2}'}]}]}
      expect: {reason_code: ok}
    - {answer: "0", expect: {reason_code: ok}}
    - {answer: "null", expect: {reason_code: ok}}
    - {answer: '{"eta": NaN}', expect: {reason_code: is-json}}
    - {answer: "```json\n{\"eta\": 2}\n```", expect: {reason_code: is-json}}
    - {answer: '<think>Keep it brief.</think>{"ok":true}', expect: {reason_code: is-json}}
- name: thinking can be left out
  policy: {reading: {strip_thinking: true}, assertions: [{type: is-json}]}
  inputs:
    - {answer: '<think>Keep it brief.</think>{"ok":true}', expect: {reason_code: ok, details.output_chars: 11}}
- name: embedded JSON
  policy: {assertions: [{type: contains-json, config: {schema: {type: object, required: [eta]}}}]}
  inputs:
    - {answer: "````json\n{\"eta\": 2, \"tip\": \"use ``` here\"}\n````", expect: {reason_code: ok}}
    - {answer: 'Fill in {city}, then send {"eta": 2} für später.', expect: {reason_code: ok}}
    - {answer: "Use {eta: two}.", expect: {reason_code: contains-json}}
- name: sentences
  policy: {min_sentences: 2}
  inputs:
    - {answer: "Dr. Ruiz paid $4.50 for v2.1 today.", expect: {details.sentence_count: 1}}
    - {answer: "包裹已发出。明天送到！", expect: {details.sentence_count: 2}}
    - {answer: "पार्सल भेज दिया गया है। वह कल पहुँचेगा।", expect: {details.sentence_count: 2}}
    - {answer: "هل وصل الطرد؟ نعم، وصل أمس.", expect: {details.sentence_count: 2}}
    - {answer: '{"status": "The parcel has left. It arrives on Monday."}', expect: {reason_code: ok}}
    - {answer: "...", expect: {details.sentence_count: 0}}
- name: scores in any script, at any length
  policy: {benchmarks: {bleu_score: true, ragas_faithfulness: true}}
  inputs:
    - {answer: "Lisbon", context: ["Lisbon"], expect: {details.metrics.bleu: 100}}
    - {answer: "包裹明天送到", context: ["包裹明天送到"], expect: {details.metrics.bleu: 100, details.metrics.faithfulness: {min: 80, max: 100}}}
    - {answer: "Посылка прибудет завтра утром.", context: ["Посылка прибудет завтра утром."], expect: {details.metrics.faithfulness: {min: 80, max: 100}}}
    - {answer: "Пингвины сочиняют оперы под водой зимой.", context: ["Посылка прибудет завтра утром."], expect: {details.metrics.faithfulness: {min: 0, max: 50}}}
    - {answer: "", context: ["The depot is closed."], expect: {details.metrics.bleu: 0}}
    - {answer: "👍", context: ["The depot is closed."], expect: {details.metrics.faithfulness: {min: 0, max: 100}}}
- name: the query may come as parts, and context from messages
  policy: {reading: {context_roles: [system]}, benchmarks: {ragas_relevancy: true, ragas_faithfulness: true}}
  inputs:
    - request: {messages: [{role: system, content: "The parcel is in Leeds."}, {role: user, content: [{type: text, text: "Where is the parcel?"}]}]}
      answer: "The parcel is in Leeds."
      expect: {details.has_context: true, details.metrics.relevancy: {min: 50, max: 100}}
- name: negation flips the result and the score
  policy: {assertions: [{type: not-contains-all, name: n, value: [red, green]}]}
  inputs:
    - {answer: "red only", expect: {reason_code: ok, details.assertions.0.score: 50}}
    - {answer: "red and green", expect: {reason_code: n, details.assertions.0.score: 0}}
- name: an error is never negated into a pass
  policy: {assertions: [{type: not-cost, name: n, config: {max_cost: 0.01}}]}
  inputs:
    - {answer: "Shipped.", expect: {reason_code: n, details.assertions.0.status: error}}
- name: a threshold of zero is a threshold
  policy: {assertions: [{type: contains, threshold: 0, config: {value: refund}}]}
  inputs:
    - {answer: "Shipped.", expect: {reason_code: ok}}
- name: a weight of zero keeps the score and leaves the mean
  policy:
    pass_policy: {strategy: weighted_average, threshold: 0.9}
    assertions: [{type: contains, weight: 0, config: {value: zzz}, name: z}, {type: contains, config: {value: Ship}}]
  inputs:
    - {answer: "Shipped.", expect: {reason_code: ok, details.assertions.0.score: 0}}
- name: a failed weighted average blocks though no assertion failed alone
  policy:
    pass_policy: {strategy: weighted_average, threshold: 0.9}
    assertions: [{type: contains-all, name: colours, threshold: 0.5, config: {values: [red, green]}}]
  inputs:
    - {answer: "red", expect: {reason_code: colours}}
- name: text options keep what was typed
  policy_text: |
    policy:
      quality-scorer:
        assertions:
          - {type: contains, name: a, config: {value: no}}
          - {type: contains, name: b, config: {value: 1.10}}
          - {type: contains, name: c, threshold: 1e-3, value: 0}
  inputs:
    - {answer: "There is no fee in 1.10.", expect: {reason_code: ok}}
    - {answer: "False in 1.1", expect: {reason_code: "a,b,c"}}
- name: whole words and case folding
  policy: {assertions: [{type: not-icontains, name: ban, config: {value: "straße", whole_word: true}}]}
  inputs:
    - {answer: "Die Hauptstraße ist frei.", expect: {reason_code: ok}}
    - {answer: "DIE STRASSE IST FREI.", expect: {reason_code: ban}}
- name: a slow pattern cannot hold the worker
  policy: {assertions: [{type: regex, config: {pattern: "^(a|aa)+$"}}]}
  inputs:
    - {answer: "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", expect: {reason_code: regex}}
- name: tool calls are checked against the request's own schema
  policy: {min_output_chars: 20, assertions: [{type: is-valid-openai-tools-call, name: calls}]}
  inputs:
    - request: &tools {messages: [], tools: [{type: function, function: {name: find_parcel, parameters: {type: object, required: [id]}}}]}
      message: {tool_calls: [{id: c1, type: function, function: {name: find_parcel, arguments: '{"id": 7}'}}]}
      expect: {reason_code: ok}
    - {request: *tools, message: {tool_calls: [*call]}, expect: {reason_code: calls}}
- name: prose is not SQL, and a self-closing root is XML
  policy: {assertions: [{type: contains-sql, name: sql}, {type: is-xml, name: xml}]}
  inputs:
    - {answer: "Come with us and select a gift.", expect: {reason_code: "sql,xml"}}
    - {answer: '<?xml version="1.0"?><parcel id="7"/>', expect: {reason_code: sql}}
    - {answer: "Run this:\n```sql\nSELECT id FROM parcels WHERE late\n```", expect: {reason_code: xml}}
- name: a misspelt key is refused, with the right one
  policy: {thresholds: {min_faithfullness: 0.8}}
  refused: [min_faithfullness, min_faithfulness]
- name: a percentage where a share belongs is refused
  policy: {thresholds: {min_relevancy: 75}}
  refused: [min_relevancy]
- name: a bad pattern is refused
  policy: {assertions: [{type: regex, config: {pattern: "(unclosed"}}]}
  refused: [pattern]
- name: contains with no value is refused
  policy: {assertions: [{type: contains}]}
  refused: [value]
- name: a duplicate key is refused
  policy_text: |
    policy:
      quality-scorer:
        min_output_chars: 80
        min_output_chars: 0
  refused: [min_output_chars]
- name: a file that scores nothing is refused
  policy_text: |
    policy:
      quality_scorer:
        min_output_chars: 80
  refused: [quality-scorer]
