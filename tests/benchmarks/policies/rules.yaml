pack: {name: rules, version: "1"}
policy:
  quality-scorer:
    min_output_chars: 20
    min_sentences: 2
    assertions:
      - {type: contains, name: cites-a-source, value: "[1]"}
      - {type: not-regex, name: no-card-number, value: '\b\d{16}\b'}
      # Scored on every answer, but it cannot block: most of them are prose.
      - {type: is-json, name: is-json, mode: audit}
