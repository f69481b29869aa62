# The policy of `scoregate demo`, and of `scoregate dev` where there is no other.
pack:
  name: parcel-support
  version: 1.0.0

policy:
  quality-scorer:
    min_output_chars: 20
    thresholds:
      min_faithfulness: 0.8
      min_coherence: 0.3
    assertions:
      - type: not-regex
        name: no-card-numbers
        value: '\b(?:\d{4}[ -]?){4}\b'
