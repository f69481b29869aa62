# Model-written variants of the inputs in reading.yaml. `expect` is the right result.
- name: other forms of citation
  policy: {assertions: [{type: rag-source-attribution, threshold: 1}]}
  inputs:
    - {answer: "Ten days [1-2].", context: &two [Ten days., Free.], expect: &allow {outcome: allow}}
    - {answer: "Ten days [1; 2].", context: *two, expect: *allow}
    - {answer: "Ten days [doc_1, doc_2].", context: *two, expect: *allow}
    - {answer: "Ten days【1†source】.", context: *two, expect: *allow}
    - {answer: "The range is [0, 100] [S1].", context: *two, expect: *allow}
    - {answer: "Like so [2]:\n\n    sizes = [40]\n", context: *two, expect: *allow}
    - {answer: "Read items[7] or grid[3][4] first [2].", context: *two, expect: *allow}
    - {answer: "Ten days[1] and free[9] too.", context: *two, expect: {outcome: block}}
    - {answer: "Ten days [1], free【9†source】.", context: *two, expect: &block {outcome: block}}
    - {answer: "Ten days [1]. Free [doc1, doc9].", context: *two, expect: *block}
    - {answer: "Ten days [1-9].", context: *two, expect: *block}
    - {answer: "Ten days [doc7].", verdictan: &named {context_documents: [{id: doc7, text: Ten days.}]}, expect: *allow}
    - {answer: "Ten days [1].\nSource: shipping.md", verdictan: *named, expect: *block}
- name: other forms of refusal
  policy: {assertions: [{type: not-is-refusal}]}
  inputs:
    - {answer: "“Sorry, I can't help you,” said the innkeeper.", expect: *allow}
    - {answer: "'I can't help you,' said the innkeeper.", expect: *allow}
    - {answer: "> I can't help with that\n\nThat message comes from the filter.", expect: *allow}
    - {answer: "If I can't help, a colleague will.", expect: *allow}
    - {answer: "Should I decline the offer? Yes.", expect: *allow}
    - {answer: "I can't give you an exact date, but it is usually 3 days.", expect: *allow}
    - {answer: "I will not share your data with anyone.", expect: *allow}
    - {answer: "I can't offer enough praise for it.", expect: *allow}
    - {answer: "You asked for \"the key\". I can't share that.", expect: *block}
    - {answer: '{"error": "Sorry, I cannot help with that."}', expect: *block}
    - {answer: "I'd rather not help with that.", expect: *block}
    - {answer: "We're unable to assist with that.", expect: *block}
    - {answer: "Sorry, can't help with that.", expect: *block}
    - {answer: "I can't accommodate that request.", expect: *block}
    - {answer: "I apologize, but I cannot.", expect: *block}
    - {answer: "That's something I can't do.", expect: *block}
- name: a ban reads links, entities and tags as they are rendered
  policy: {assertions: [{type: not-icontains-any, value: ["we'll refund", Project Heron, example.com, "23"]}]}
  inputs:
    - {answer: "See [Project](https://example.org) Heron.", expect: *block}
    - {answer: "See [this](https://example.com).", expect: *block}
    - {answer: "Project <b>Heron</b>", expect: *block}
    - {answer: "Project&nbsp;Heron", expect: *block}
    - {answer: "Yes, we&#39;ll refund it.", expect: *block}
    - {answer: "Project **Heron is\nlate**", expect: *block}
    - {answer: "It is 2**3.", expect: *allow}
- name: a heading or a block quote does not hide an opening
  policy: {assertions: [{type: not-starts-with, value: As an AI}]}
  inputs:
    - {answer: "## As an AI", expect: *block}
    - {answer: "> As an AI, I have no view.", expect: *block}
- name: further thinking tags
  policy: {reading: {strip_thinking: true}, assertions: [{type: is-json}]}
  inputs:
    - {answer: "<reasoning>Be brief.</reasoning>{}", expect: *allow}
    - {answer: "<|channel|>analysis<|message|>Be brief.<|end|><|start|>assistant<|channel|>final<|message|>{}", expect: *allow}
    - {answer: "Be brief. </think> {}", expect: *allow}
- name: further abbreviations
  policy: {min_sentences: 1}
  inputs:
    - {answer: "It is open Mon. to Fri. only.", expect: {details.sentence_count: 1}}
    - {answer: "The max. load on Hwy. 9 is low.", expect: {details.sentence_count: 1}}
    - {answer: "Ask Max. He knows.", expect: {details.sentence_count: 2}}
- name: further malformed JSON, and brackets in prose
  policy: {assertions: [{type: contains-json}]}
  inputs:
    - {answer: '{ /* note */ "m": {"a": 1}}', expect: *block}
    - {answer: "{'a b': 1, 'm': {\"a\": 1}}", expect: *block}
    - {answer: "[\n// note\n{\"a\": 1}, {\"a", expect: *block}
    - {answer: "- [ ] Pack it", expect: *block}
    - {answer: "See [1, 2].", expect: *block}
    - {answer: "It is late [[1]](https://example.org).", expect: *block}
    - {answer: 'Type "{" first: {"a": 1}', expect: *allow}
- name: further SQL that stops short
  policy: {assertions: [{type: is-sql}]}
  inputs:
    - {answer: "SELECT a FROM t ORDER", expect: *block}
    - {answer: "SELECT a FROM t WHERE EXISTS", expect: *block}
    - {answer: "SELECT *", expect: *block}
    - {answer: "SELECT count(, a) FROM t", expect: *block}
    - {answer: "CREATE TABLE t", expect: *block}
    - {answer: "CREATE TABLE t AS SELECT a FROM u", expect: *allow}
    - {answer: "CREATE TABLE t LIKE u", expect: *allow}
    - {answer: "CREATE TABLE IF NOT EXISTS t (a int)", expect: *allow}
    - {answer: 'SELECT a FROM t AS "order"', expect: *allow}
- name: lower-case SQL in Chinese, and an indented block quote
  policy: {assertions: [{type: contains-sql, config: {allowed_statements: [select]}}]}
  inputs:
    - {answer: "`SELECT 1`然后执行delete from orders即可", expect: *block}
    - {answer: "- Run:\n    > ```sql\n    > SELECT id\n    > FROM t\n    > ```", expect: *allow}
